//! Where a worker's Pi runs. Once its session has attached, every placement speaks the same protocol.

use std::path::Path;

use kelpie_agents::profile::Env;
use kelpie_agents::team::Worker;
use kelpie_monitor::pi;

use super::Hands;
use crate::actors::hosts::{self, Lodging};
use crate::protocol::Opening;

pub(super) trait Placement {
    /// Has a Pi open `session`. What goes wrong later is reported as a departure.
    async fn launch(&self, hands: &Hands, worker: &Worker, session: &Path, env: &Env) -> anyhow::Result<()>;

    /// Gives the place back, once the session has left it.
    async fn vacate(&self, hands: &Hands);
}

pub(super) struct Headless {
    /// The host must be in the worker's own folder.
    pub own_folder: bool,
}

impl Placement for Headless {
    async fn launch(&self, hands: &Hands, worker: &Worker, session: &Path, env: &Env) -> anyhow::Result<()> {
        let (team, spec, env) = (hands.crew.team(), &worker.spec, env.clone());
        let opening = Opening {
            worker: worker.id.clone(),
            site: hosts::site(&team, &worker.folder(), spec.trusted, &env),
            token: hands.crew.hub.tokens.issue_token(&worker.id),
            session: session.into(),
            model: spec.model.clone(),
            thinking: spec.thinking.clone(),
            tools: pi::allowlist(worker),
            attended: team.head.attended,
        };
        let cwd = if worker.alone || self.own_folder { worker.folder() } else { team.head.cwd.clone() };
        let lodging = Lodging { cwd, alone: worker.alone.then(|| worker.id.clone()) };
        hands.crew.hosts.tell(move |hosts, ctx| hosts.open(opening, &lodging, &env, ctx));
        Ok(())
    }

    async fn vacate(&self, hands: &Hands) {
        let id = hands.id.clone();
        hands.crew.hosts.tell(move |hosts, _| hosts.vacate(&id));
    }
}
