//! The root: it loads teams on demand, unloads idle ones, and ends the daemon when nothing is left.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use actix::{AsyncContext, Context};
use kelpie_agents::team::{Outages, Process, Team};
use kelpie_agents::{MINUTE, Millis, Result};
use kelpie_monitor::files::run_blocking;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::access::TokenIssuer;
use super::crew::{Crew, Lease};
use super::herdr::HerdrServer;
use super::ledger::LedgerHandle;
use super::shared_resources::SharedResources;
use super::supervise::{Child, Handle, actor};
use crate::extension::Binary;
use crate::ledger::Ledger;
use crate::paths::Paths;
use crate::{locked, now};

const PATROL: Duration = Duration::from_secs(2);
const LINGER: Duration = Duration::from_secs(10);
const RETENTION: Millis = 30 * 24 * 60 * MINUTE;
const GONE: &str = "Kelpie's daemon is shutting down. Try again.";

/// What all actors share.
pub struct Hub {
    pub paths: Paths,
    pub ledger: LedgerHandle,
    pub binary: Binary,
    pub process: Option<Process>,
    pub exit: CancellationToken,
    pub resources: SharedResources,
    pub started_at: Millis,
    pub tokens: TokenIssuer,
    /// The unavailable providers, for all teams.
    pub outages: watch::Sender<Outages>,
    root: Handle<Root>,
    /// One reference per open connection.
    visits: Arc<()>,
    landings: Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>,
}

pub struct Root {
    hub: Arc<Hub>,
    crews: HashMap<String, (Arc<Crew>, Vec<Child>)>,
    herdrs: HashMap<PathBuf, (Arc<HerdrServer>, Child)>,
    last_needed: Instant,
    retiring: bool,
}

actor!(Root, begin);

impl Hub {
    pub fn start(paths: Paths, ledger: Ledger) -> anyhow::Result<(Arc<Self>, Child)> {
        let hub = Arc::new(Self {
            ledger: LedgerHandle::start(ledger, paths.ledger()),
            binary: Binary::running()?,
            process: kelpie_monitor::process::identify(std::process::id()),
            exit: CancellationToken::new(),
            resources: SharedResources::default(),
            started_at: now(),
            tokens: TokenIssuer::load(&paths.get_token_key())?,
            outages: watch::Sender::default(),
            root: Handle::default(),
            visits: Arc::default(),
            landings: Mutex::default(),
            paths,
        });
        let (crews, herdrs, exit) = (HashMap::new(), HashMap::new(), hub.exit.clone());
        let root = Root { hub: Arc::clone(&hub), crews, herdrs, last_needed: Instant::now(), retiring: false };
        // If the root fails the daemon exits, and the next client starts a new one.
        let child = hub.root.start(root, move || exit.cancel());
        Ok((hub, child))
    }

    pub fn visit(&self) -> Arc<()> {
        Arc::clone(&self.visits)
    }

    /// Whether to serve a client. False: this daemon is old and idle, and yields to the one that the client starts.
    pub async fn admit(&self, compatible: bool) -> Result<bool> {
        let superseded = self.binary.is_superseded(&self.paths);
        match (compatible, superseded) {
            (_, true) if self.retire().await => Ok(false),
            (true, _) => Ok(true),
            (false, true) => {
                Err("An older Kelpie is still running workers. It makes way as soon as they have finished.".into())
            }
            (false, false) => {
                Err("Another version of Kelpie is installed. In Pi, run /reload; in a shell, run `kelpie install`."
                    .into())
            }
        }
    }

    /// Exits once nothing is under way. True if that is now.
    pub async fn retire(&self) -> bool {
        let retire = |root: &mut Root, _: &mut Context<Root>| {
            root.retiring = true;
            root.patrol();
        };
        self.root.ask(retire).await;
        self.exit.is_cancelled()
    }

    /// The team that a session heads or works in.
    pub async fn crew(&self, session: &str) -> Result<Lease> {
        let id = session.to_owned();
        if let Some(lease) = self.root.ask(move |root, _| root.loaded(&id)).await.ok_or(GONE)? {
            return Ok(lease);
        }
        let id = session.to_owned();
        let team = self.ledger.run(move |ledger| ledger.load(&ledger.team_of(&id)?.unwrap_or(id))).await?;
        Ok(self.root.ask(|root, _| root.load(team)).await.ok_or(GONE)?)
    }

    pub async fn herdr(&self, socket: &Path) -> Result<Arc<HerdrServer>> {
        let socket = socket.to_owned();
        let find = |root: &mut Root, _: &mut Context<Root>| {
            Arc::clone(&root.herdrs.entry(socket).or_insert_with_key(|socket| HerdrServer::start(socket)).0)
        };
        Ok(self.root.ask(find).await.ok_or(GONE)?)
    }

    pub async fn evict_dependencies(&self, max_byte_count: u64) {
        let cache = self.paths.get_dependency_cache();
        if let Err(error) = run_blocking(move || cache.evict_entries(max_byte_count)).await {
            tracing::warn!("cannot evict cached dependencies: {error:#}");
        }
    }

    /// A place in a repository's landing queue, which all sessions share and which serves in order.
    pub async fn landing_turn(&self, repository: &Path) -> tokio::sync::OwnedMutexGuard<()> {
        let queue = Arc::clone(locked(&self.landings).entry(repository.into()).or_default());
        queue.lock_owned().await
    }
}

impl Root {
    fn begin(&mut self, ctx: &mut Context<Self>) {
        ctx.run_interval(PATROL, |root, _| root.patrol());
        ctx.run_later(PATROL, |root, _| root.expire());
        ctx.run_interval(Duration::from_secs(3600), |root, _| root.expire());
    }

    fn loaded(&self, session: &str) -> Option<Lease> {
        let employs = || self.crews.values().find(|(crew, _)| crew.team().worker(session).is_some());
        self.crews.get(session).or_else(employs).map(|(crew, _)| crew.lease())
    }

    fn load(&mut self, team: Team) -> Lease {
        self.loaded(&team.id).unwrap_or_else(|| {
            let id = team.id.clone();
            let (crew, children) = Crew::start(&self.hub, team);
            let lease = crew.lease();
            self.crews.insert(id, (crew, children));
            lease
        })
    }

    fn patrol(&mut self) {
        self.crews.retain(|_, (crew, _)| crew.is_needed());
        self.herdrs.retain(|_, (server, _)| server.is_used());
        locked(&self.hub.landings).retain(|_, queue| Arc::strong_count(queue) > 1);
        if !self.crews.is_empty() || Arc::strong_count(&self.hub.visits) > 1 {
            self.last_needed = Instant::now();
        }
        let yields = self.retiring && !self.crews.values().any(|(crew, _)| crew.is_working());
        if yields || self.last_needed.elapsed() >= LINGER {
            self.crews.clear();
            self.hub.exit.cancel();
        }
    }

    fn expire(&self) {
        let (hub, loaded): (_, Vec<_>) = (Arc::clone(&self.hub), self.crews.keys().cloned().collect());
        actix::spawn(async move {
            let expired = hub.ledger.run(move |ledger| ledger.expire(now().saturating_sub(RETENTION), &loaded)).await;
            for team in expired.unwrap_or_default() {
                let _ = tokio::fs::remove_dir_all(hub.paths.sessions(&team)).await;
            }
            hub.evict_dependencies(u64::MAX).await;
        });
    }
}
