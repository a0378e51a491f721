//! A terminal session's dock, panel and dashboards: it feeds `kelpie-tui`, pushes frames, and carries out effects.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use actix::{ActorFutureExt, AsyncContext, Context, SpawnHandle, WrapFuture};
use kelpie_agents::profile::Env;
use kelpie_agents::{Millis, Result};
use kelpie_monitor::git::Git as GitProgram;
use kelpie_monitor::{command, files, process};
use kelpie_tui::{Board, Detail, Effect, Frames, Git, Input, KeyNames, Ui, Wanted};

use super::crew::Lease;
use super::orders;
use super::session::{Session, View};
use super::supervise::{Handle, actor};
use crate::link::Link;
use crate::protocol::{Level, Push};
use crate::{detail, explain, now};

const FRESH: Millis = 1000;

/// Something read from outside: shown while stale, and never read twice at once.
#[derive(Default)]
struct Reading {
    fresh_until: Millis,
    is_underway: bool,
}

impl Reading {
    fn start(&mut self, now: Millis) -> bool {
        let is_due = !self.is_underway && now >= self.fresh_until;
        if is_due {
            *self = Self { fresh_until: Millis::MAX, is_underway: true };
        }
        is_due
    }

    /// An expiry that came meanwhile stands.
    fn finish(&mut self) {
        *self = Self { fresh_until: self.fresh_until.min(now() + FRESH), is_underway: false };
    }

    fn due(&self) -> Option<Millis> {
        (!self.is_underway).then_some(self.fresh_until)
    }
}

pub struct Screens {
    pub keys: KeyNames,
    link: Link,
    crew: Lease,
    session: Handle<Session>,
    view: View,
    env: Env,
    ui: Ui,
    painted: Frames,
    git: Git,
    git_reading: Reading,
    detail: Option<Detail>,
    detail_reading: (Option<Wanted>, Reading),
    timer: Option<SpawnHandle>,
}

actor!(Screens);

impl Screens {
    pub fn new(link: Link, crew: Lease, session: Handle<Session>, view: View, env: Env) -> Self {
        let stored = std::fs::read_to_string(crew.hub.paths.panel_preference()).ok().map(String::into_bytes);
        Self {
            ui: Ui::new(stored.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()),
            keys: KeyNames::default(),
            painted: Frames::default(),
            git: Git::Loading,
            git_reading: Reading::default(),
            detail: None,
            detail_reading: Default::default(),
            timer: None,
            link,
            crew,
            session,
            view,
            env,
        }
    }

    fn with_ui<T>(&mut self, act: impl FnOnce(&mut Ui, &Board) -> T) -> T {
        let View { session, branch, team, .. } = &self.view;
        let (in_herdr, detail) = (self.env.herdr().is_some(), self.detail.as_ref());
        let keys = &self.keys.clone().shortened();
        act(&mut self.ui, &Board { now: now(), session, branch, team, in_herdr, git: &self.git, keys, detail })
    }

    pub fn update(&mut self, view: View, ctx: &mut Context<Self>) {
        if !Arc::ptr_eq(&view.team, &self.view.team)
            && self.detail.as_ref().is_some_and(|detail| detail.transcript.is_some())
        {
            self.detail_reading.1.fresh_until = 0;
        }
        self.view = view;
        self.paint(ctx);
    }

    pub fn acted(&mut self, tool: &str, ctx: &mut Context<Self>) {
        if ["write", "edit", "bash"].contains(&tool) {
            self.git_reading.fresh_until = 0;
            self.paint(ctx);
        }
    }

    pub fn input(&mut self, input: Input, ctx: &mut Context<Self>) {
        let effects = self.with_ui(|ui, board| ui.input(input, board));
        self.carry_out(effects, ctx);
    }

    pub fn command(&mut self, name: &str, args: &str, ctx: &mut Context<Self>) {
        let effects = self.with_ui(|ui, board| ui.command(name, args, board));
        self.carry_out(effects, ctx);
    }

    fn paint(&mut self, ctx: &mut Context<Self>) {
        let (frames, change, shows_git, wanted) =
            self.with_ui(|ui, board| (ui.frames(board), ui.next_change(board), ui.shows_git(board), ui.wanted(board)));
        if frames != self.painted {
            self.painted = frames.clone();
            self.link.push_newest(&Push::Frames { frames });
        }
        let git_due = if shows_git { self.read_git(ctx) } else { None };
        let due = [change, git_due, self.read_detail(wanted, ctx)].into_iter().flatten().min();
        self.timer.take().map(|timer| ctx.cancel_future(timer));
        self.timer =
            due.map(|due| ctx.run_later(Duration::from_millis(due.saturating_sub(now()).min(60_000)), Self::paint));
    }

    fn read_git(&mut self, ctx: &mut Context<Self>) -> Option<Millis> {
        if self.git_reading.start(now()) {
            let git = GitProgram::observer(&self.view.profile.cwd, &self.env);
            ctx.spawn(async move { git.status().await }.into_actor(self).map(|status, screens, ctx| {
                match status {
                    Ok(Some(status)) => {
                        let name = status.branch.unwrap_or_else(|| format!("@{:.7}", status.head));
                        let [staged, unstaged, untracked] =
                            [status.staged, status.unstaged, status.untracked].map(|count| count as _);
                        screens.git = Git::Branch { name, staged, unstaged, untracked };
                    }
                    Ok(None) => screens.git = Git::NoRepository,
                    Err(_) if screens.git == Git::Loading => screens.git = Git::Unavailable,
                    Err(_) => {}
                }
                screens.git_reading.finish();
                screens.paint(ctx);
            }));
        }
        self.git_reading.due()
    }

    fn read_detail(&mut self, wanted: Option<Wanted>, ctx: &mut Context<Self>) -> Option<Millis> {
        let (subject, reading) = &mut self.detail_reading;
        if *subject != wanted {
            (*subject, reading.fresh_until) = (wanted.clone(), 0);
        }
        let Some(wanted) = wanted else {
            self.detail = None;
            return None;
        };
        if reading.start(now()) {
            let (hub, team, env) = (Arc::clone(&self.crew.hub), Arc::clone(&self.view.team), self.env.clone());
            ctx.spawn(async move { detail::load(&hub.paths, &team, &wanted, &env).await }.into_actor(self).map(
                |detail, screens, ctx| {
                    screens.detail = Some(detail);
                    screens.detail_reading.1.finish();
                    screens.paint(ctx);
                },
            ));
        }
        self.detail_reading.1.due()
    }

    fn carry_out(&mut self, effects: Vec<Effect>, ctx: &mut Context<Self>) {
        for effect in effects {
            let errand = Errand {
                link: self.link.clone(),
                crew: self.crew.clone(),
                session: self.session.clone(),
                view: self.view.clone(),
                env: self.env.clone(),
            };
            // A task of its own, so that an order is carried out even if the session closes.
            let errand = actix::spawn(async move { errand.run(effect).await.transpose() });
            ctx.spawn(errand.into_actor(self).map(|outcome, screens, ctx| {
                let Ok(Some(outcome)) = outcome else { return };
                match &outcome {
                    Ok(message) => screens.link.notify(Level::Info, message.clone()),
                    Err(fault) => screens.link.notify(Level::Error, fault.clone()),
                }
                screens.ui.report(outcome);
                screens.paint(ctx);
            }));
        }
        self.paint(ctx);
    }
}

struct Errand {
    link: Link,
    crew: Lease,
    session: Handle<Session>,
    view: View,
    env: Env,
}

impl Errand {
    /// Gives what the user should be told.
    async fn run(&self, effect: Effect) -> Result<Option<String>> {
        let cwd = &self.view.profile.cwd;
        match effect {
            Effect::EditTasks(edit) => {
                self.session.ask(|session, _| session.edit_tasks(edit)).await.unwrap_or(Ok(()))?
            }
            Effect::Ask { title, dialog } => self.link.push(&Push::Ask { title, dialog }),
            Effect::Copy(text) => self.link.push(&Push::Copy { text }),
            Effect::OpenRepository => self.open(cwd).await?,
            Effect::OpenSession => {
                let top = GitProgram::observer(cwd, &self.env).inspect().await.map_or(cwd.clone(), |repo| repo.top);
                self.open(&files::prepare_artifact_directory(top, self.view.session.clone()).await.map_err(explain)?)
                    .await?;
            }
            Effect::FocusPane(pane) => {
                let seat = self.env.herdr().ok_or("This Pi does not run in a Herdr pane.")?;
                orders::focus(&self.crew.hub, &seat.socket, &pane).await?;
            }
            Effect::Order { worker, order } => {
                let worker = self.crew.team().worker(&worker).cloned().ok_or("That worker no longer exists.")?;
                return orders::give(&self.crew, &worker, order.into(), &self.env).await.map(Some);
            }
            Effect::Info(text) => return Ok(Some(text)),
            Effect::Error(text) => return Err(text),
            Effect::Remember(preference) => {
                let json = serde_json::to_vec(&preference).map_err(explain)?;
                std::fs::write(self.crew.hub.paths.panel_preference(), json).map_err(explain)?;
            }
        }
        Ok(None)
    }

    /// An editor that is still running after a few seconds has opened.
    async fn open(&self, folder: &Path) -> Result<()> {
        let words = self.view.settings.open_command.clone()?;
        let failure = |cause: String| {
            format!(
                "Cannot open {} with {}: {cause}. kelpie.openCommand chooses the program.",
                folder.display(),
                words[0]
            )
        };
        let mut editor =
            command::isolated(&words[0], folder, &self.env.inheritable(), &process::Mark::new("editor", "user"));
        editor.args(&words[1..]).arg(".").stdout(Stdio::null()).stderr(Stdio::null());
        let mut editor = editor.spawn().map_err(|error| failure(error.to_string()))?;
        match tokio::time::timeout(Duration::from_secs(5), editor.wait()).await {
            Ok(Ok(status)) if !status.success() => Err(failure(format!("it {}", process::describe(status)))),
            _ => Ok(()),
        }
    }
}
