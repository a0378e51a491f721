//! Kelpie beside bare Pi and the two leading delegation packages. Everything is seen from the model's end.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use kelpie::demo::sandbox::cached_install;
use kelpie_monitor::process;

use crate::support::*;
use crate::{header, median, memory, millis, row};

const RUNS: usize = 3;
/// About 150 tokens of assignment at 75 tokens a second.
const TYPING_MS: u64 = 2000;
const SETTLING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Runner {
    BarePi,
    Kelpie,
    PiSubagents,
    Tintinweb,
}

type Figures = Vec<(&'static str, f64)>;
type Event = (&'static str, fn(&World) -> Figures);

impl Runner {
    fn call(self, job: String) -> (String, Value) {
        let (tool, arguments) = match self {
            Self::PiSubagents => ("subagent", json!({ "agent": "delegate", "task": job, "async": true })),
            Self::Tintinweb => (
                "Agent",
                json!({ "subagent_type": "general-purpose", "description": "job", "prompt": job, "run_in_background": true }),
            ),
            _ => ("AgentCreate", json!({ "assignment": job })),
        };
        (tool.into(), arguments)
    }

    /// A parent that obeys `ORDER <batch> <count> <typing>`, and workers that answer once their batch is let go.
    pub fn world(self) -> World {
        let world = World::with_brain(move |request, gates| {
            let said = request.said(&["user"]);
            let Some(order) = said.iter().rev().find_map(|said| said.lines().find(|line| line.starts_with("ORDER ")))
            else {
                let job = job_of(request)?;
                gates.pass(job.split_once('-')?.0);
                return Some(Reply::text(format!("RESULT-{job}-END")));
            };
            let [_, batch, count, typing] = order.split(' ').collect::<Vec<_>>()[..] else { return None };
            let is_obeyed =
                request.messages().iter().any(|it| it["tool_calls"].to_string().contains(&format!("JOB-{batch}-")));
            let calls: Vec<_> =
                (0..count.parse().ok()?).map(|index: u32| self.call(format!("JOB-{batch}-{index}: say so."))).collect();
            (!is_obeyed && !calls.is_empty())
                .then(|| Reply::Typed(Duration::from_millis(typing.parse().unwrap()), calls))
        });
        let package = |name: &str, version: &str| {
            cached_install(&format!("{}-{version}", name.replace('/', "-")), &[&format!("{name}@{version}")])
                .unwrap()
                .join(name)
        };
        let packages = match self {
            Self::BarePi => vec![],
            Self::Kelpie => vec![world.paths.extension()],
            Self::PiSubagents => vec![package("pi-subagents", "0.88.1")],
            Self::Tintinweb => vec![package("@tintinweb/pi-subagents", "0.19.0")],
        };
        world.configure(json!({ "packages": packages })).unwrap();
        world.write(".pi/agent/subagents.json", json!({ "maxConcurrent": 256 }).to_string());
        world.with(json!({ "maxWorkers": 256, "maxSpawns": 256 }))
    }
}

/// Uses it once, so that caches on disk are warm, and leaves nothing running.
pub fn warmed(runner: Runner, world: World) -> World {
    let mut pi = world.pi();
    if runner != Runner::BarePi {
        delegate(&world, &mut pi, "warm", 1, 0);
    }
    pi.quit();
    until("nothing running", || world.processes().into_iter().map(process::kill_if_same).count() == 0);
    world.model.forget_requests();
    world
}

fn is_parents(request: &Request) -> bool {
    request.said(&["user"]).iter().any(|said| said.lines().any(|line| line.starts_with("ORDER ")))
}

fn job_of(request: &Request) -> Option<String> {
    Some(request.heard().rsplit_once("JOB-")?.1.split_once(':')?.0.into())
}

fn has_result(request: &Request, batch: &str, index: usize) -> bool {
    request.heard().contains(&format!("RESULT-{batch}-{index}-END"))
}

/// The parent's requests and the workers'.
fn requests(world: &World) -> (Vec<Arc<Request>>, Vec<Arc<Request>>) {
    world.model.requests().into_iter().partition(|request| is_parents(request))
}

/// Looking costs processor time, so it is done seldom. The figures come from timestamps.
fn patiently<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    until_some(what, || {
        sleep(Duration::from_millis(250));
        condition()
    })
}

fn order(world: &World, pi: &mut Pi, batch: &str, count: usize, typing_ms: u64) {
    world.model.forget_requests();
    pi.send(&format!("ORDER {batch} {count} {typing_ms}"));
    sleep(Duration::from_millis(typing_ms));
    patiently("the workers", || {
        (world.model.requests().len() > count && requests(world).1.len() >= count).then_some(())
    });
    pi.wait_idle();
}

pub fn delegate(world: &World, pi: &mut Pi, batch: &str, count: usize, typing_ms: u64) -> Figures {
    order(world, pi, batch, count, typing_ms);
    sleep(SETTLING);
    let memory = memory(world);
    world.open(batch);
    let has_all = |request: &Arc<Request>| (0..count).rev().all(|index| has_result(request, batch, index));
    let told = patiently("the results", || requests(world).0.into_iter().find(has_all));
    sleep(SETTLING);
    let (parent, workers) = requests(world);
    let started = workers.iter().take(count).map(|request| request.arrived).max().unwrap();
    let finished = workers.iter().take(count).filter_map(|request| request.answered.get()).max().unwrap();
    vec![
        ("dispatch_ms", millis(*parent[0].answered.get().unwrap(), started)),
        ("wake_ms", millis(*finished, told.arrived)),
        ("memory_mib", memory),
        ("parent_calls", parent.len() as f64),
    ]
}

fn idle(world: &World) -> Figures {
    let start = Instant::now();
    let mut pi = world.pi();
    let started = millis(start, Instant::now());
    pi.send("ORDER none 0 0");
    pi.wait_idle();
    sleep(SETTLING);
    let bytes = world.model.requests()[0].body.to_string().len();
    vec![("start_ms", started), ("prompt_bytes", bytes as f64), ("memory_mib", memory(world))]
}

fn twice(world: &World, typing_ms: u64) -> Figures {
    let mut pi = world.pi();
    let mut figures = delegate(world, &mut pi, "first", 1, typing_ms);
    figures.push(("next_dispatch_ms", delegate(world, &mut pi, "second", 1, typing_ms)[0].1));
    figures
}

fn crash(world: &World) -> Figures {
    let mut pi = world.pi();
    order(world, &mut pi, "doomed", 4, 0);
    let session = pi.session_file();
    pi.kill();
    world.open("doomed");
    sleep(3 * SETTLING);
    let mut pi = Pi::start(world, &["--session", &session]);
    sleep(6 * SETTLING);
    pi.send("ORDER none 0 0");
    sleep(3 * SETTLING);
    let parent = requests(world).0;
    vec![(
        "results_lost",
        (0..4).filter(|index| !parent.iter().any(|it| has_result(it, "doomed", *index))).count() as f64,
    )]
}

pub fn run() {
    let runners = [Runner::BarePi, Runner::Kelpie, Runner::PiSubagents, Runner::Tintinweb];
    let events: [Event; 5] = [
        ("idle", idle),
        ("single", |world| twice(world, TYPING_MS)),
        ("instant", |world| twice(world, 0)),
        ("fleet", |world| delegate(world, &mut world.pi(), "fleet", 32, TYPING_MS)),
        ("crash", crash),
    ];
    header(&["Figure", "bare Pi", "Kelpie", "pi-subagents", "tintinweb"]);
    for (event, play) in events {
        // Runners take turns, so that drift hits all alike.
        let turns = runners.repeat(RUNS).into_iter().filter(|runner| *runner != Runner::BarePi || event == "idle");
        let results: Vec<(Runner, Figures)> =
            turns.map(|runner| (runner, play(&warmed(runner, runner.world())))).collect();
        for (index, (figure, _)) in results[0].1.iter().enumerate() {
            let of = |runner| {
                median(results.iter().filter(|(whose, _)| *whose == runner).map(|(_, figures)| figures[index].1))
            };
            row(&format!("{event}.{figure}"), &runners.map(of));
        }
    }
}
