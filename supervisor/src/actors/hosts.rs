//! A team's worker hosts: Pi processes that each run many headless sessions.

use std::collections::{HashMap, HashSet};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{ActorFutureExt, AsyncContext, Context, WrapFuture};
use futures_util::future::join_all;
use kelpie_agents::profile::Env;
use kelpie_agents::team::{Question, Team};
use kelpie_agents::{Result, text};
use kelpie_monitor::process::Mark;
use kelpie_monitor::{files, pi, process};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::crew::Crew;
use super::supervise::actor;
use crate::link::Link;
use crate::protocol::{Departure, Opening, Push, Request, Site};
use crate::{explain, random_id};

const PATROL: Duration = Duration::from_secs(2);
const LINGER: Duration = Duration::from_secs(30);
/// After this many unanswered pings, a worker whose code blocks other workers is moved to a host of its own.
const MAX_BLOCKED_PINGS: u32 = 6;
/// After this many, a host is ended although no worker's code is known to block it.
const MAX_UNANSWERED_PINGS: u32 = 30;
/// The ending of the warm-up's session file, which lies beside the log.
const SCRATCH: &str = "jsonl";

pub struct Hosts {
    crew: Arc<Crew>,
    /// By ID: `<key>.<random>.<team>`. Hosts with equal keys are interchangeable.
    hosts: HashMap<String, Host>,
    is_patrolling: bool,
}

struct Host {
    link: Option<Link>,
    log: PathBuf,
    backlog: Vec<Push>,
    workers: HashSet<String>,
    last_used: Instant,
    unanswered: u32,
    /// We started it, and so will hear how it ended.
    is_child: bool,
}

/// Which host a worker needs.
#[derive(Clone, Hash)]
pub struct Lodging {
    pub cwd: PathBuf,
    /// The worker's ID, if it is to have the host to itself.
    pub alone: Option<String>,
}

actor!(Hosts);

pub fn team_of(host: &str) -> &str {
    host.splitn(3, '.').last().unwrap_or(host)
}

impl Host {
    fn new(log: PathBuf, is_child: bool) -> Self {
        Self {
            log,
            link: None,
            backlog: Vec::new(),
            workers: HashSet::new(),
            last_used: Instant::now(),
            unanswered: 0,
            is_child,
        }
    }

    fn remove_files(&self) {
        for extension in ["log", SCRATCH, pi::ACTIVITY_EXTENSION] {
            // A host may have ended before it created a file.
            let _ = std::fs::remove_file(self.log.with_extension(extension));
        }
    }

    /// The worker whose code the host ran last.
    fn read_active_worker(&self) -> Option<String> {
        let record = std::fs::read_to_string(self.log.with_extension(pi::ACTIVITY_EXTENSION)).ok()?;
        Some(record.trim().to_owned()).filter(|id| !id.is_empty())
    }

    fn push(&mut self, push: Push) {
        self.last_used = Instant::now();
        match &self.link {
            Some(link) => link.push(&push),
            None => self.backlog.push(push),
        }
    }
}

impl Hosts {
    pub fn new(crew: &Arc<Crew>) -> Self {
        Self { crew: Arc::clone(crew), hosts: HashMap::new(), is_patrolling: false }
    }

    fn log(&self, id: &str) -> PathBuf {
        self.crew.hub.paths.hosts().join(text::digest(id)).with_extension("log")
    }

    fn host_for(&mut self, lodging: &Lodging, env: &Env, ctx: &mut Context<Self>) -> anyhow::Result<&mut Host> {
        let team = self.crew.team();
        let build = &self.crew.hub.binary.stamp;
        let kind = if lodging.alone.is_some() { "alone" } else { "shared" };
        let key =
            format!("{kind}-{}.", text::digest((lodging, &team.head.pi, build, pi::environment(&team.head.pi, env))));
        let found = self.hosts.keys().find(|id| id.starts_with(&key)).cloned();
        let id = found.unwrap_or_else(|| format!("{key}{}.{}", random_id(), team.id));
        let log = self.log(&id);
        if !self.hosts.contains_key(&id) {
            let (extension, log) = (self.crew.hub.paths.extension().join("host.ts"), log.clone());
            let (pi, cwd, credential) = (&team.head.pi, &lodging.cwd, &self.crew.hub.tokens.issue_token(&id));
            let host = pi::Host { id: &id, pi, env, cwd, extension: &extension, log: &log, credential };
            let (mut child, id) = (host.start()?, id.clone());
            let wait = async move { (child.wait().await, files::load_tail(log, 600).await) };
            ctx.spawn(wait.into_actor(self).map(move |(status, last_words), hosts, _| {
                // V8 aborts or traps when its heap is full. Any other death may have an outside cause, at first.
                let signal = status.as_ref().ok().and_then(|status| Signal::try_from(status.signal()?).ok());
                let has_aborted = matches!(signal, Some(Signal::SIGABRT | Signal::SIGTRAP));
                let has_restarted =
                    |id: &String| hosts.crew.team().worker(id).is_some_and(|it| it.consecutive_restart_count > 0);
                let culprit = hosts
                    .hosts
                    .get(&id)
                    .and_then(Host::read_active_worker)
                    .filter(|id| has_aborted || has_restarted(id));
                let how = status.map_or_else(explain, process::describe);
                hosts.end(&id, format!("its host {how}. {}", text::plain(last_words.trim())).trim_end(), culprit);
            }));
            self.patrol_later(ctx);
        }
        Ok(self.hosts.entry(id).or_insert_with(|| Host::new(log, true)))
    }

    /// Starts the shared host, and has it make a session ready, while the model is still writing its call.
    pub fn prepare(&mut self, site: Site, api: Option<String>, ctx: &mut Context<Self>) {
        let (team, env) = (self.crew.team(), self.crew.env.borrow().clone().unwrap_or_default());
        let lodging = Lodging { cwd: team.head.cwd.clone(), alone: None };
        if let Ok(host) = self.host_for(&lodging, &env, ctx) {
            let scratch = host.log.with_extension(SCRATCH);
            host.push(Push::Prepare { site, most: team.head.limits.max_workers, api, scratch });
        }
    }

    pub fn open(&mut self, opening: Opening, lodging: &Lodging, env: &Env, ctx: &mut Context<Self>) {
        self.vacate(&opening.worker);
        match self.host_for(lodging, env, ctx) {
            Ok(host) => {
                host.workers.insert(opening.worker.clone());
                host.push(Push::Open { opening });
            }
            Err(error) => self.crew.depart(&opening.worker, Departure::Unstartable(explain(error))),
        }
    }

    /// Its session has attached from this process, which after a daemon's death may not be the host last asked.
    pub fn seated(&mut self, worker: &str, pid: u32) {
        for host in self.hosts.values_mut() {
            if host.link.as_ref().is_some_and(|link| link.pid == pid) {
                host.workers.insert(worker.into());
            } else {
                host.workers.remove(worker);
            }
        }
    }

    pub fn vacate(&mut self, worker: &str) {
        let Some((id, host)) = self.hosts.iter_mut().find(|(_, host)| host.workers.contains(worker)) else {
            return;
        };
        host.workers.remove(worker);
        host.last_used = Instant::now();
        if id.starts_with("alone") {
            let id = id.clone();
            self.end(&id, "", None);
        }
    }

    /// One of ours, or one that outlived the last daemon.
    pub fn connected(&mut self, id: String, link: Link, workers: Vec<String>, ctx: &mut Context<Self>) {
        let log = self.log(&id);
        let host = self.hosts.entry(id.clone()).or_insert_with(|| Host::new(log, false));
        host.workers.extend(workers);
        host.backlog.drain(..).for_each(|push| link.push(&push));
        host.link = Some(link.clone());
        ctx.spawn(async move { link.closed().await }.into_actor(self).map(move |(), hosts, _| {
            match hosts.hosts.get_mut(&id) {
                Some(host) if host.is_child => host.link = None,
                _ => hosts.end(&id, "its host ended", None),
            }
        }));
        self.patrol_later(ctx);
    }

    /// Tells its workers, and kills whatever it has left behind. `culprit` is the worker that made it fail.
    fn end(&mut self, id: &str, cause: &str, culprit: Option<String>) {
        let Some(host) = self.hosts.remove(id) else { return };
        host.remove_files();
        let (crew, mark, cause) = (self.crew.lease(), pi::host_mark(id), cause.to_owned());
        if culprit.is_none() {
            host.workers.iter().for_each(|worker| crew.depart(worker, Departure::Died(cause.clone())));
        }
        let process = host.link.as_ref().and_then(|link| process::identify(link.pid));
        actix::spawn(async move {
            if let Some(culprit) = culprit {
                let explain_departure =
                    async |worker| (worker, describe_failure(&crew, worker, &culprit, &cause, process.is_some()).await);
                let departures = join_all(host.workers.iter().map(String::as_str).map(explain_departure)).await;
                // A blocked host ignores SIGTERM, and must not write to a session that another host has opened.
                process.into_iter().for_each(process::kill_if_same);
                departures.into_iter().for_each(|(worker, departure)| crew.depart(worker, departure));
            }
            process::sweep(vec![mark]).await;
            drop(crew);
        });
    }

    fn patrol_later(&mut self, ctx: &mut Context<Self>) {
        if !std::mem::replace(&mut self.is_patrolling, true) {
            ctx.run_later(PATROL, Self::patrol);
        }
    }

    fn patrol(&mut self, ctx: &mut Context<Self>) {
        let mut over = Vec::new();
        for (id, host) in &mut self.hosts {
            host.unanswered += 1;
            host.link.iter().for_each(|link| link.push(&Push::Ping));
            let culprit = (host.unanswered > MAX_BLOCKED_PINGS).then(|| host.read_active_worker()).flatten();
            // A worker may block a host that it has to itself for as long as its time limit allows.
            let is_stuck = match &culprit {
                Some(culprit) => host.workers.len() != 1 || !host.workers.contains(culprit),
                None => host.unanswered > MAX_UNANSWERED_PINGS,
            };
            if is_stuck || (host.workers.is_empty() && host.last_used.elapsed() > LINGER) {
                over.push((id.clone(), culprit));
            }
        }
        over.into_iter().for_each(|(id, culprit)| self.end(&id, "its host stopped answering", culprit));
        self.is_patrolling = false;
        if !self.hosts.is_empty() {
            self.patrol_later(ctx);
        }
    }
}

/// Idle hosts go with their team. Busy ones connect again, to whoever comes next.
impl Drop for Hosts {
    fn drop(&mut self) {
        for host in self.hosts.values() {
            if let Some(link) = &host.link {
                if host.workers.is_empty() {
                    link.push(&Push::Quit);
                    host.remove_files();
                }
                link.close();
            }
        }
    }
}

async fn describe_failure(crew: &Crew, worker_id: &str, culprit: &str, cause: &str, is_host_alive: bool) -> Departure {
    if worker_id == culprit {
        return Departure::Exited(cause.into());
    }
    let runs_bash = crew.team().worker(worker_id).is_some_and(|worker| worker.running_tool.as_deref() == Some("bash"));
    // The death of a host ends commands too, through their pipes.
    let has_lost_result =
        is_host_alive && runs_bash && process::list_processes(vec![Mark::session(worker_id)]).await.is_empty();
    Departure::Evicted { cause: cause.into(), has_lost_result }
}

pub fn site(team: &Team, cwd: &Path, trusted: bool, env: &Env) -> Site {
    Site { cwd: cwd.into(), trusted, flags: team.head.pi.flags.clone(), secrets: env.get_secrets() }
}

/// Answers a host's request.
pub async fn serve(crew: &Arc<Crew>, host: &str, request: Request) -> Result<Value> {
    match request {
        Request::Pong {} => {
            let id = host.to_owned();
            crew.hosts.tell(move |hosts, _| hosts.hosts.get_mut(&id).into_iter().for_each(|host| host.unanswered = 0));
        }
        Request::Departed { worker, departure } => crew.depart(&worker, departure),
        Request::Dialog { worker, key, text, dialog } => {
            let (id, question) = (worker.clone(), Question { key: key.clone(), text, dialog: Some(dialog) });
            let _ = crew.observe(move |team, now| team.ask(&id, question, now)).await;
            return Ok(json!(crew.team().answer_to(&worker, &key).map(|letter| &letter.text)));
        }
        Request::DialogClosed { worker, key } => drop(crew.observe(move |team, now| team.unask(&worker, &key, now))),
        _ => return Err("A host cannot ask for that.".into()),
    }
    Ok(Value::Null)
}
