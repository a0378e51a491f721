//! Who is at the other end of a connection, and so what it may ask for.
//!
//! A process that Kelpie starts to hold a session gets a token for it. Any other client's role follows from the
//! marks on its process and on that one's ancestors.

use std::path::Path;

use kelpie_agents::team::{Team, Worker};
use kelpie_agents::{Result, text};
use kelpie_monitor::process::{self, Mark};

use super::{Hub, hosts};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum ClientRole {
    User,
    /// A command of the model in a user's session.
    ParentShell,
    /// A worker's command, a check or a monitor.
    WorkerProcess,
}

impl ClientRole {
    pub fn refuse_worker_process(self) -> Result<()> {
        match self {
            Self::WorkerProcess => Err("This process belongs to a Kelpie worker, check or monitor, which may not \
                                        give orders or open sessions. A worker delegates with its Agent tools."
                .into()),
            _ => Ok(()),
        }
    }
}

/// Issues tokens. Its secret is stored, so that a token stays valid when the daemon restarts.
pub struct TokenIssuer(String);

impl TokenIssuer {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let stored = std::fs::read_to_string(path).ok().filter(|secret| !secret.is_empty());
        let secret = stored.clone().unwrap_or_else(|| crate::random_id() + &crate::random_id());
        if stored.is_none() {
            std::fs::write(path, &secret)?;
        }
        Ok(Self(secret))
    }

    /// `subject` is the ID of a worker or of a host.
    pub fn issue_token(&self, subject: &str) -> String {
        format!("{subject}:{}", text::digest((&self.0, subject)))
    }

    /// The subject of a valid token.
    pub fn verify_token<'a>(&self, token: Option<&'a str>) -> Option<&'a str> {
        let (subject, _) = token?.rsplit_once(':')?;
        (token? == self.issue_token(subject)).then_some(subject)
    }
}

pub async fn identify_client(hub: &Hub, pid: u32) -> Result<ClientRole> {
    let mut role = ClientRole::User;
    for mark in process::list_inherited_marks(pid).await {
        role = role.max(classify_mark(hub, mark).await?);
    }
    Ok(role)
}

/// A mark that names nothing in this ledger comes from another state directory, as in a worker that tests Kelpie.
async fn classify_mark(hub: &Hub, mark: Mark) -> Result<ClientRole> {
    let (kind, id) = match mark.name {
        Mark::SESSION_VARIABLE => ("session", mark.value.as_str()),
        _ => mark.value.split_once('-').unwrap_or_default(),
    };
    let session_id = match kind {
        "host" => hosts::team_of(id),
        "monitor" => id.rsplit_once('-').unwrap_or_default().0,
        _ => id,
    };
    let session_id = session_id.to_owned();
    let team: Team =
        hub.ledger.run(move |ledger| ledger.load(&ledger.team_of(&session_id)?.unwrap_or(session_id))).await?;
    let is_open = |worker: &Worker| worker.phase.is_active() || worker.process.is_some();
    let is_worker_process = match kind {
        "host" => team.workers.iter().any(|worker| is_open(worker)),
        "monitor" => team.running_monitors().next().is_some(),
        _ => team.worker(id).is_some_and(|worker| is_open(worker)),
    };
    Ok(match (is_worker_process, kind) {
        (true, _) => ClientRole::WorkerProcess,
        (false, "session") => ClientRole::ParentShell,
        (false, _) => ClientRole::User,
    })
}
