//! Random SIGKILLs and rate limits during jobs that verify and land. `KELPIE_KILLS` says how many, and `KELPIE_SEED` which.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kelpie::client::Client;
use kelpie::protocol::{Order, Request as Wire};
use kelpie_agents::profile::Env;
use kelpie_agents::team::{Process, Worker};
use kelpie_monitor::process;

use super::times_told;
use crate::support::herdr::Herdr;
use crate::support::*;

const WORKERS: usize = 6;
/// Fewer than the restart budget, so that every worker can be required to land.
const WORKER_KILLS_PER_JOB: usize = 4;
const VERIFY: &str = "sleep 0.1; ! grep -r BAD parts";

static RATE_LIMIT_END: Mutex<Option<Instant>> = Mutex::new(None);

fn number(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// It goes by what it has heard, as a model would, and so copes with being cut off anywhere.
fn brain(request: &Request) -> Reply {
    let (heard, said) = (request.heard(), request.said(&["user", "tool"]));
    let is_name = |word: &&str| word.starts_with('j') && word.ends_with(|c: char| c.is_ascii_digit());
    if request.is_worker() && RATE_LIMIT_END.lock().unwrap().is_some_and(|end| Instant::now() < end) {
        return Reply::Refuse(429, "Slow down".into());
    }
    let subject = said[0].split_whitespace().rfind(is_name).unwrap_or_default();
    if request.is_worker() {
        let is_careless = subject.ends_with(['1', '4']) && !heard.contains("Repair");
        let contents = if is_careless { "BAD" } else { subject };
        return match said.last() {
            Some(last) if last.trim() == "written" => Reply::text(format!("RESULT-{subject}-END")),
            _ => Reply::bash(&format!("sleep 0.1; mkdir -p parts; echo {contents} > parts/{subject}; echo written")),
        };
    }
    let name = |index: usize| format!("{subject}-{index}");
    let is_made =
        |name: String| [format!(" {name} (T"), format!("name {name} belongs")].iter().any(|sign| heard.contains(sign));
    let create = |index: usize| {
        let after: Vec<_> = index.checked_sub(4).map(name).into_iter().collect();
        let arguments = json!({ "name": name(index), "assignment": format!("Write {}", name(index)), "land": true, "verify": VERIFY, "after": after, "pane": index % 3 == 2 });
        ("AgentCreate".to_owned(), arguments)
    };
    let calls: Vec<_> = (0..WORKERS).filter(|index| !is_made(name(*index))).map(create).collect();
    if calls.is_empty() { Reply::text("Noted.") } else { Reply::Calls(calls) }
}

struct Campaign {
    world: World,
    random: fastrand::Rng,
    kills: BTreeMap<&'static str, u64>,
    rate_limit_count: u32,
    herdr_processes: Vec<Process>,
}

impl Campaign {
    fn total(&self) -> u64 {
        self.kills.values().sum()
    }

    fn strike(&mut self, kind: &'static str, victim: Option<Process>) -> bool {
        let victim = victim.filter(|victim| process::is_alive(*victim));
        if let Some(victim) = victim {
            kill(victim);
            *self.kills.entry(kind).or_default() += 1;
        }
        victim.is_some()
    }

    /// Git commands are short, so it polls for one.
    fn find_git_process(&self) -> Option<Process> {
        let is_own_git = |process: &Process| {
            let read = |name| std::fs::read_to_string(format!("/proc/{}/{name}", process.pid)).unwrap_or_default();
            read("comm") == "git\n" && read("environ").contains("KELPIE_MARK=git-")
        };
        (0..30).find_map(|_| self.world.processes().into_iter().find(is_own_git))
    }

    fn kill_all_processes(&mut self) {
        let list_victims =
            || Vec::from_iter(self.world.processes().into_iter().filter(|it| !self.herdr_processes.contains(it)));
        until("every process to die", || list_victims().into_iter().map(process::kill_if_same).count() == 0);
        *self.kills.entry("all at once").or_default() += 1;
    }

    fn job(&mut self, job: &str, wanted: u64) {
        let mut pi = self.world.pi();
        let (session, team) =
            (pi.session_file(), pi.ask("get_state", json!({}))["sessionId"].as_str().unwrap().to_owned());
        let load = |world: &World| {
            kelpie::ledger::Ledger::read(&world.paths.ledger())
                .and_then(|ledger| ledger.load(&team))
                .unwrap_or_default()
        };
        let is_over =
            |world: &World| load(world).workers.iter().filter(|worker| !worker.phase.is_active()).count() == WORKERS;
        pi.send(&format!("Job {job}"));
        until("the prompt on disk", || std::path::Path::new(&session).exists());
        let mut worker_kills = 0;
        while self.total() < wanted && !is_over(&self.world) {
            // This pause is the random moment, and waits for nothing.
            std::thread::sleep(Duration::from_millis(self.random.u64(..500)));
            match self.random.u8(..12) {
                0 => {
                    self.strike("parent", process::identify(pi.process.id()));
                    pi = Pi::start(&self.world, &["--session", &session]);
                    pi.send("Go on.");
                }
                1 | 2 => drop(self.strike("daemon", Some(self.world.daemon()))),
                3..=6 => drop(self.strike("git", self.find_git_process())),
                7 if self.random.u8(..3) == 0 => {
                    *RATE_LIMIT_END.lock().unwrap() = Some(Instant::now() + Duration::from_secs(1));
                    self.rate_limit_count += 1;
                }
                8 if worker_kills < WORKER_KILLS_PER_JOB => {
                    self.kill_all_processes();
                    worker_kills += 1;
                    pi = Pi::start(&self.world, &["--session", &session]);
                    pi.send("Go on.");
                }
                _ if worker_kills < WORKER_KILLS_PER_JOB => {
                    let mut workers = load(&self.world).workers;
                    workers.retain(|worker| worker.process.is_some() && worker.phase.ending().is_none());
                    let Some(worker) = self.random.choice(workers) else { continue };
                    let (kind, victim) = match worker.pane {
                        None => ("host", worker.process),
                        Some(_) if self.random.u8(..3) == 0 => ("pane's Pi", worker.process),
                        Some(_) => ("launcher", self.world.running(&format!("launch {}", worker.id)).pop()),
                    };
                    worker_kills += usize::from(self.strike(kind, victim));
                }
                _ => {}
            }
        }
        until("the job's end", || is_over(&self.world));
        until("every letter delivered", || load(&self.world).letters.iter().all(|letter| !letter.is_notice()));
        let is_cleared =
            |worker: &Arc<Worker>| worker.pane.is_some() || worker.worktree().is_none() || worker.state() != "landed";
        until("landed worktrees to go", || load(&self.world).workers.iter().all(is_cleared));
        pi.wait_idle();
        pi.quit();
        for worker in &load(&self.world).workers {
            // A pane stays open until someone closes it.
            if worker.spec.herdr.is_some() {
                let close = Wire::Order {
                    worker: worker.id.clone(),
                    order: Order::Close { discard: false },
                    env: Env::default(),
                };
                Client::connect(&self.world.paths).unwrap().request::<String>(close).unwrap();
                // With its parent gone, nobody would bring back a daemon that the next job kills.
                self.world.worker_when(&worker.name, |worker| worker.worktree().is_none());
            }
            let name = &worker.name;
            assert_eq!(worker.state(), "landed", "{name}: {:?}", worker.phase);
            assert!(worker.repairs <= u32::from(name.ends_with(['1', '4'])), "{name} spent a repair on a kill");
            assert_eq!(times_told(&session, &format!("RESULT-{name}-END")), 1, "the result of {name}");
            assert_eq!(self.world.git(&["show", &format!("main:parts/{name}")]), *name);
        }
    }
}

#[test]
fn random_kills_lose_nothing_double_nothing_and_leave_nothing_running() {
    let mut world = World::with_brain(|request, _| Some(brain(request))).with(json!({ "maxWorkers": 3 }));
    let _herdr = Herdr::around(&mut world);
    let of_herdr = world.processes();
    let mut campaign = Campaign {
        world,
        random: fastrand::Rng::with_seed(number("KELPIE_SEED", 1)),
        kills: BTreeMap::new(),
        rate_limit_count: 0,
        herdr_processes: of_herdr.clone(),
    };
    let (wanted, mut jobs) = (number("KELPIE_KILLS", 12), 0);
    while campaign.total() < wanted {
        jobs += 1;
        campaign.job(&format!("j{jobs}"), wanted);
        campaign.world.model.forget_requests();
        let log = campaign.world.kelpie(&["log"]).unwrap();
        assert_eq!(log.split_once("panicked").map(|(_, rest)| kelpie_agents::text::cut(rest, 300)), None);
    }
    let world = &campaign.world;
    let tips = world.git(&["reflog", "show", "--format=%H", "main"]);
    for tip in tips.lines() {
        assert!(world.run("git", &["grep", "-q", "BAD", tip]).is_err(), "main pointed to {tip}, which fails");
    }
    until("every process to end by itself", || world.processes().iter().all(|it| of_herdr.contains(it)));
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    assert_eq!(world.git(&["branch", "--format=%(refname:short)"]), "main");
    assert_eq!(world.run("find", &[".git", "-name", "*.lock"]).unwrap(), "");
    println!(
        "{:?} and {} rate limits in {jobs} jobs: {} results, each told once and landed; {} tips of main pass",
        campaign.kills,
        campaign.rate_limit_count,
        jobs * WORKERS,
        tips.lines().count()
    );
}
