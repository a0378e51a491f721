//! Attaching: the one way in which a session starts, resumes, reloads and recovers.

use std::collections::BTreeSet;
use std::sync::Arc;

use kelpie_agents::branch::Branch;
use kelpie_agents::profile::{Mode, Profile};
use kelpie_agents::settings::Settings;
use kelpie_agents::team::Team;
use kelpie_agents::tools::{self, Family};
use kelpie_agents::{Result, guidance};
use kelpie_monitor::{files, pi, process};

use super::{Session, View};
use crate::actors::crew::{Lease, Presence, Seat};
use crate::actors::screens::Screens;
use crate::actors::settle::Settle;
use crate::actors::supervise::{Child, Handle};
use crate::actors::{Hub, access};
use crate::link::{Link, Replier};
use crate::protocol::{Attach, Attached, Departure, Level};

/// A session's actors and its seat, for as long as its connection lasts.
pub struct Attachment {
    pub session: Handle<Session>,
    id: String,
    link: Link,
    crew: Lease,
    _actors: Vec<Child>,
}

impl Drop for Attachment {
    fn drop(&mut self) {
        if self.crew.seat(&self.id).is_some_and(|seat| seat.link.is(&self.link)) {
            self.crew.depart(&self.id, Departure::Dropped);
        }
    }
}

pub(super) fn has_rival_works(taken: &[String]) -> bool {
    taken.iter().any(|tool| tools::family(tool) == Some(Family::Works))
}

pub(super) fn settings(profile: &Profile, taken: &[String]) -> Settings {
    let settings = Settings::read(&profile.settings);
    Settings { continuations: settings.continuations.filter(|_| !has_rival_works(taken)), ..settings }
}

pub async fn attach(
    hub: &Hub,
    link: &Link,
    attach: Attach,
    branch: Branch,
    reply: Replier,
) -> Result<Option<Attachment>> {
    let Attach { session: id, token, profile, heritage, hosted, opened, warned, rest, taken } = attach;
    let (crew, roles) = tokio::join!(hub.crew(&id), files::load_roles(&profile));
    let crew = crew?;
    let team = crew.team();
    let worker = team.worker(&id);
    // A token also covers a host's warm-up session, and one to which the user switches in a worker's pane.
    let is_authorized =
        hub.tokens.verify_token(token.as_deref()).is_some_and(|subject| subject == id || worker.is_none());
    if !is_authorized && let Err(reason) = access::identify_client(hub, link.pid).await?.refuse_worker_process() {
        reply.give(Ok(Attached::Refused { reason, quit: worker.is_some() }));
        return Ok(None);
    }
    let holds =
        |seat: &Seat| seat.link.pid != link.pid && !seat.link.is_closed() && process::identify(seat.link.pid).is_some();
    if let Some(owner) = crew.seat(&id).filter(holds) {
        let pid = owner.link.pid;
        let reason = match worker {
            Some(worker) => format!(
                "This is the session of the worker {0}, which is open in process {pid}. Follow it with `kelpie log {0}`.",
                worker.name
            ),
            None => format!(
                "Another Pi (process {pid}) has this session open, and gets its workers' results. Quit that one, or start a new session here."
            ),
        };
        reply.give(Ok(Attached::Refused { reason, quit: worker.is_some() }));
        return Ok(None);
    }

    let packages: BTreeSet<&String> = taken.iter().map(|(_, package)| package).collect();
    let taken: Vec<String> = taken.iter().map(|(tool, _)| tool.clone()).collect();
    let settings = settings(&profile, &taken);
    if !warned && worker.is_none() {
        for package in packages {
            link.notify(Level::Warning, format!("{package} has tools of the same names as Kelpie's, which takes its place. Remove it: pi remove {package}"));
        }
        roles
            .broken
            .iter()
            .for_each(|(_, fault)| link.notify(Level::Warning, format!("Kelpie skipped a role file: {fault}")));
    }
    let herdr = heritage.env.herdr().filter(|_| !hosted);
    let mut tools = guidance::offered_tools(settings.tracking, herdr.is_some(), worker.map(AsRef::as_ref));
    tools.retain(|tool| !taken.contains(tool));
    let context = worker.and_then(|worker| pi::context_folder(&team, worker));
    let forbidden = worker.and_then(|worker| guidance::forbidden_commands(worker));
    let active_tools = worker.map(|worker| worker.spec.tools.clone());
    let needs_preflight =
        team.find_worktree_owner(&id).is_some() || worker.is_some_and(|it| it.spec.read_only_scope.is_some());
    reply.give(Ok(Attached::Welcome { tools, worker: active_tools, context, forbidden, needs_preflight }));

    let (session, settle, screens) = (Handle::default(), Handle::default(), Handle::default());
    let seat = Seat { link: link.clone(), session: session.clone(), hosted, herdr };
    if let Presence::Here(earlier) = crew.presence(&id).send_replace(Presence::Here(seat)) {
        earlier.link.close();
    }
    if worker.is_some() {
        let (id, process) = (id.clone(), process::identify(link.pid));
        let (seated, pid) = (id.clone(), link.pid);
        crew.hosts.tell(move |hosts, _| hosts.seated(&seated, pid));
        // Saved before it is given any work, or its death could pass for one that interrupted nothing.
        crew.wait_for_save_attempt(crew.observe(move |team: &mut Team, now| team.attached(&id, process, now))).await;
    }
    let team = crew.team();
    // Whichever of them fails, the bridge attaches again and all are rebuilt from its branch.
    let disconnect = || {
        let link = link.clone();
        move || link.close()
    };
    let warnings = if warned { settings.warnings.clone() } else { Vec::new() };
    let view = View { session: id.clone(), branch, team, profile: profile.into(), settings: settings.into() };
    let heritage = Arc::new(heritage);
    let actor = Session {
        view: view.clone(),
        link: link.clone(),
        crew: crew.clone(),
        settle: settle.clone(),
        screens: screens.clone(),
        heritage: Arc::clone(&heritage),
        roles: roles.into(),
        hosted,
        is_running: rest.is_none(),
        run_began: 0,
        taken,
        guidance: String::new(),
        warnings,
        is_awaited: false,
        survey: None,
        forking: None,
        announced: Vec::new(),
        sidebar: None,
    };
    // The session goes first, so that its guidance reaches the bridge before any wake-up does.
    let mut actors = vec![
        session.start(actor, disconnect()),
        settle.start(Settle::new(link.clone(), Arc::clone(&crew), view.clone(), rest, opened), disconnect()),
    ];
    if view.profile.mode == Mode::Tui {
        let actor = Screens::new(link.clone(), crew.clone(), session.clone(), view, heritage.env.clone());
        actors.push(screens.start(actor, disconnect()));
    }
    Ok(Some(Attachment { session, id, link: link.clone(), crew, _actors: actors }))
}
