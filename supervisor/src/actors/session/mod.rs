//! One connected session: its branch, and the way from its requests to the rules.

mod attach;
mod commands;
mod create;
mod preflight;
mod sidebar;
mod tools;

use std::sync::Arc;

use actix::{ActorFutureExt, AsyncContext, Context, WrapFuture};
use kelpie_agents::branch::{Branch, Entry, Fact};
use kelpie_agents::profile::{Heritage, Profile};
use kelpie_agents::roles::Roles;
use kelpie_agents::settings::Settings;
use kelpie_agents::settle::{Moment, Scene};
use kelpie_agents::team::{Team, Turn, Worker};
use kelpie_agents::{Millis, books, guidance, transcript};
use kelpie_monitor::process::{self, Mark};

pub use attach::attach;

use super::crew::Lease;
use super::screens::Screens;
use super::settle::Settle;
use super::supervise::{Handle, actor};
use crate::link::{Link, Replier};
use crate::now;
use crate::protocol::{Boundary, Level, Push, Request};

/// A snapshot of one session, cheap to copy, for the actors beside it.
#[derive(Clone)]
pub struct View {
    pub session: String,
    pub branch: Branch,
    pub team: Arc<Team>,
    pub profile: Arc<Profile>,
    pub settings: Arc<Settings>,
}

impl View {
    pub fn scene(&self, now: Millis) -> Scene<'_> {
        let Self { session, branch, team, profile, settings } = self;
        Scene { session, branch, team, profile, settings, now }
    }

    /// Its record, if this session is a worker.
    pub fn worker(&self) -> Option<&Arc<Worker>> {
        self.team.worker(&self.session)
    }
}

pub struct Session {
    view: View,
    link: Link,
    crew: Lease,
    settle: Handle<Settle>,
    /// Vacant unless Pi has a terminal.
    screens: Handle<Screens>,
    heritage: Arc<Heritage>,
    roles: Arc<Roles>,
    hosted: bool,
    is_running: bool,
    /// 0 for a run that began before this attachment.
    run_began: Millis,
    /// Tool names that another package holds.
    taken: Vec<String>,
    guidance: String,
    warnings: Vec<String>,
    /// The bridge may be waiting for a change.
    is_awaited: bool,
    survey: Option<create::Survey>,
    /// The call for which the bridge is copying the conversation.
    forking: Option<String>,
    /// The open dialogs that the user has been told of, by worker and step.
    announced: Vec<(String, u64)>,
    sidebar: Option<sidebar::Sidebar>,
}

actor!(Session, begin);

impl Session {
    fn begin(&mut self, ctx: &mut Context<Self>) {
        self.open_sidebar(ctx);
        self.configure();
        self.acknowledge();
        self.publish();
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }

    pub fn handle(&mut self, request: Request, reply: Replier, ctx: &mut Context<Self>) {
        match request {
            Request::Facts(facts) => self.learn(facts),
            Request::Profile(profile) => {
                self.view.settings = Arc::new(attach::settings(&profile, &self.taken));
                self.view.profile = Arc::new(profile);
                self.configure();
            }
            Request::Heritage(heritage) => {
                self.heritage = heritage.into();
                self.share_setup(false);
            }
            Request::Tool(call) => self.call_tool(call, reply, ctx),
            Request::Preflight { written_path } => self.answer_preflight(written_path, reply),
            Request::Boundary(boundary) => self.boundary(boundary, reply, ctx),
            Request::Naming { tool, heritage } if tool == "AgentCreate" => {
                self.heritage = heritage.into();
                self.prepare_host();
            }
            Request::Naming { .. } => {}
            Request::Acted { tool } => self.screens.tell(move |screens, ctx| screens.acted(&tool, ctx)),
            Request::Input(input) => self.screens.tell(|screens, ctx| screens.input(input, ctx)),
            Request::Keys(keys) => self.screens.tell(|screens, _| screens.keys = keys),
            Request::Acting { tool, arguments, usage } => {
                self.report(move |team, id, _| {
                    team.spent(id, usage);
                    team.acting(id, &tool, transcript::action(&tool, &arguments));
                });
            }
            Request::Spawned { pid } => process::record_group(&Mark::session(&self.view.session), pid),
            Request::Command { name, args } => self.command(&name, args.trim(), reply),
            Request::Mention { key, text } => self.mention(key, &text, reply),
            Request::Completions { prefix } => reply.give(Ok(self.completions(&prefix))),
            Request::Leaving { reason } => reply.give(Ok(self.leave(&reason))),
            _ => reply.give(Err::<(), _>("A session cannot ask for that.".into())),
        }
    }

    fn report(
        &self,
        observe: impl FnOnce(&mut Team, &str, Millis) + Send + 'static,
    ) -> tokio::sync::oneshot::Receiver<()> {
        let id = self.view.session.clone();
        self.crew.observe(move |team, now| observe(team, &id, now))
    }

    /// Follows a change of settings or tools.
    fn configure(&mut self) {
        let View { profile, settings, .. } = &self.view;
        let mut own = Profile::clone(profile);
        own.tools.retain(|tool| !self.taken.contains(tool));
        let text = guidance::guidance(settings.tracking, &own, &self.roles, self.view.worker().map(AsRef::as_ref));
        if text != self.guidance {
            self.guidance.clone_from(&text);
            self.link.push(&Push::Guidance { text });
        }
        for warning in settings.warnings.iter().filter(|warning| !self.warnings.contains(warning)) {
            self.link.notify(Level::Warning, warning);
        }
        self.warnings.clone_from(&settings.warnings);
        self.share_setup(false);
    }

    /// The user's session decides how the whole team starts Pi. A team with no records is not stored for that.
    fn share_setup(&self, even_if_empty: bool) {
        if self.view.worker().is_some() {
            return self.crew.lend_env(&self.heritage.env);
        }
        self.crew.set_env(&self.heritage.env);
        let (team, profile) = (self.crew.team(), &self.view.profile);
        let Ok(limits) = self.view.settings.limits.clone() else { return };
        let (cwd, pi, attended) = (profile.cwd.clone(), self.heritage.pi.clone(), !profile.mode.is_one_shot());
        let head = &team.head;
        let process =
            head.parent_process.filter(|known| known.pid == self.link.pid).or_else(|| process::identify(self.link.pid));
        let differs = (&head.cwd, &head.pi, &head.limits, head.attended, head.parent_process)
            != (&cwd, &pi, &limits, attended, process);
        if differs && (even_if_empty || !team.workers.is_empty()) {
            self.report(move |Team { head, .. }, _, _| {
                (head.cwd, head.pi, head.limits, head.attended, head.parent_process) =
                    (cwd, pi, limits, attended, process)
            });
        }
    }

    fn learn(&mut self, facts: Vec<Fact>) {
        self.view.branch.replay(facts);
        self.view.team = self.crew.team();
        self.acknowledge();
        self.publish();
    }

    /// A letter is delivered once the branch holds it.
    fn acknowledge(&self) {
        let View { session, branch, team, .. } = &self.view;
        let held = team.letters.iter().filter(|letter| letter.to == *session && branch.letters.contains(&letter.id));
        let ids: Vec<String> = held.map(|letter| letter.id.clone()).collect();
        if !ids.is_empty() {
            self.report(move |team, id, _| team.delivered(id, &ids));
        }
    }

    /// The team has changed.
    pub fn refresh(&mut self) {
        self.update_team();
        if std::mem::take(&mut self.is_awaited) {
            self.link.push(&Push::Nudge);
        }
    }

    /// For the bridge's own requests. A nudge would have it repeat the request at once, without end.
    fn update_team(&mut self) {
        if !Arc::ptr_eq(&self.view.team, &self.crew.team()) {
            self.publish();
        }
    }

    fn keep_books(&mut self) -> Vec<Entry> {
        let View { session, branch, team, .. } = &mut self.view;
        *team = self.crew.team();
        books::reconcile(branch, team, session, now())
    }

    fn publish(&mut self) {
        let entries = self.keep_books();
        if !entries.is_empty() {
            self.link.push(&Push::Append { entries });
        }
        self.show();
    }

    /// Passes the current view on.
    fn show(&mut self) {
        if let Some(worker) = self.view.worker() {
            let percent = books::own_progress(&self.view.branch);
            if percent != worker.percent {
                self.report(move |team, id, _| team.progressed(id, percent));
            }
        }
        let view = self.view.clone();
        self.settle.tell(|settle, ctx| settle.update(view, ctx));
        let view = self.view.clone();
        self.screens.tell(|screens, ctx| screens.update(view, ctx));
        self.update_sidebar();
        self.announce_dialogs();
    }

    fn boundary(&mut self, boundary: Boundary, reply: Replier, ctx: &mut Context<Self>) {
        let (is_worker, hosted) = (self.view.worker().is_some(), self.hosted);
        if matches!(boundary.moment, Moment::Start { .. }) {
            self.run_began = now();
            // Before the team hears of this run, or the last one's answer would end it.
            self.settle.tell(|settle, _| settle.stir());
        }
        if !matches!(boundary.moment, Moment::Compacted { .. }) {
            self.is_running = !matches!(boundary.moment, Moment::Settled { .. });
        }
        // The verdict depends on some of these, as when a turn exhausts a budget, so it waits for them.
        let recorded = match boundary.moment.clone() {
            Moment::Start { user: true } if !is_worker => {
                let head = &self.view.team.head;
                if head.spawns + head.messages > 0 || self.view.team.get_prompt_cost() > 0.0 {
                    self.report(|team, _, _| team.prompted());
                }
                None
            }
            Moment::Start { user } if is_worker && !hosted => Some(self.report(move |team, id, now| {
                team.stirred(id, now);
                if user {
                    team.overhear(id, "a prompt in its pane".into());
                }
            })),
            Moment::Turn { usage, digest, .. } if is_worker => {
                Some(self.report(move |team, id, now| team.turned(id, Turn { usage, digest }, now)))
            }
            Moment::Settled { usage, .. } if self.view.worker().is_some_and(|worker| worker.usage != usage) => {
                self.report(move |team, id, _| team.spent(id, usage));
                None
            }
            _ => None,
        };
        let crew = self.crew.clone();
        let wait = async move {
            if let Some(recorded) = recorded {
                crew.wait_for_save_attempt(recorded).await;
            }
        };
        ctx.wait(wait.into_actor(self).map(|_, session, _| {
            session.update_team();
            session.is_awaited = session.view.profile.mode.is_one_shot() && !session.hosted;
            let view = session.view.clone();
            session.settle.tell(|settle, ctx| settle.boundary(view, boundary, reply, ctx));
        }));
    }
}
