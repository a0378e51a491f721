//! `AgentCreate`: look at the folder and the repository, plan the worker, record it, and book its todo.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use actix::{ActorFutureExt, AsyncContext, Context, WrapFuture};
use kelpie_agents::delegate::{Parent, Request, Setting};
use kelpie_agents::profile::Heritage;
use kelpie_agents::roles::Roles;
use kelpie_agents::team::{Phase, ReadOnlyScope, Repo, Spec, Team};
use kelpie_agents::tools::ToolResult;
use kelpie_agents::{Result, text};
use kelpie_monitor::files;
use kelpie_monitor::git::Git;

use super::attach::has_rival_works;
use super::tools::letters_from;
use super::{Session, View};
use crate::actors::crew::Lease;
use crate::actors::{hosts, orders};
use crate::link::Replier;
use crate::protocol::{ToolCall, ToolReply};
use crate::{explain, now, random_id};

/// How long the result waits for a pane's IDs.
const PANE_PATIENCE: u32 = 15_000;
/// A call that was to come back with a copy of the conversation may have been aborted.
const FORK_PATIENCE: u32 = 5000;

/// Whether a checkout had uncommitted changes, which holds for all the calls of one message.
#[derive(Clone, PartialEq)]
pub struct Survey {
    key: (Option<String>, PathBuf),
    is_dirty: bool,
}

struct Creation {
    view: View,
    heritage: Arc<Heritage>,
    crew: Lease,
    keeps_todos: bool,
}

impl Creation {
    async fn run(&self, request: Request, call: &ToolCall, fork: Option<PathBuf>) -> Result<()> {
        let View { session, branch, team, profile, settings } = &self.view;
        settings.limits.as_ref()?;
        // Read now, so that a role file written a moment ago counts.
        let roles = if request.role.is_some() { files::load_roles(profile).await } else { Roles::default() };
        let parent = Parent { session, profile, heritage: &self.heritage, branch, team, roles: &roles };
        let folder = parent.folder(&request);
        let cwd = folder.canonicalize().ok().filter(|cwd| cwd.is_dir()).ok_or_else(|| {
            format!(
                "cwd {} is not a folder. Name one that exists, or leave out cwd to use {}.",
                folder.display(),
                profile.cwd.display()
            )
        })?;
        let at_home = profile.cwd.canonicalize().is_ok_and(|home| home == cwd);
        let mut repo: Option<Repo> = None;
        if parent.wants_worktree(&request)? {
            let found = Git::observer(&cwd, &self.heritage.env).inspect().await;
            repo = Some(found.map_err(|error| {
                format!(
                    "A worktree cannot be made: {}. Without worktree and land, a worker runs in the folder itself.",
                    explain(error)
                )
            })?);
        }
        if let Some(repo) = &repo {
            orders::check_verify_paths(request.verify.as_deref(), repo, &self.heritage.env).await?;
        }
        let cwd = if at_home { profile.cwd.clone() } else { cwd };
        let setting =
            Setting { id: random_id(), call: call.key(), anchor: call.anchor.clone(), cwd, at_home, repo, fork };
        let mut worker = parent.plan(request, setting)?;
        worker.todo = worker.todo.filter(|_| self.keeps_todos);
        if worker.land_on.is_some() && !worker.can_edit() {
            return Err("land is refused, because this role has no editing tool. Leave out land or the role.".into());
        }
        if worker.has_shell() && !worker.can_edit() {
            let scope = self.find_read_only_scope(&worker.spec).await;
            Arc::make_mut(&mut worker.spec).read_only_scope = Some(scope);
        }
        self.crew.order(|team, now| team.create(worker, now)).await.map(drop)
    }

    /// The worker's checkout and its parent's. A worktree of its own stays writable, for builds and tests.
    async fn find_read_only_scope(&self, spec: &Spec) -> ReadOnlyScope {
        let View { session, team, profile, .. } = &self.view;
        let mut scope = team.worker(session).and_then(|parent| parent.spec.read_only_scope.clone()).unwrap_or_default();
        for directory in BTreeSet::from([&spec.cwd, &profile.cwd]) {
            let found = Git::observer(directory, &self.heritage.env).find_read_only_scope().await;
            scope.protected_paths.extend(found.protected_paths);
            scope.cache_paths.extend(found.cache_paths.into_iter().filter(|_| spec.repo.is_none()));
        }
        scope
    }

    /// Asked after the worker is recorded, so that its checkout does not wait for this.
    async fn survey(&self, call: &ToolCall, known: Option<Survey>) -> Option<Survey> {
        let team = self.crew.team();
        let spec = &team.made_by(&self.view.session, &call.key())?.spec;
        let top = spec.repo.as_ref().filter(|_| !spec.includes_uncommitted)?.top.clone();
        let key = (call.anchor.clone(), top);
        if known.as_ref().is_some_and(|known| known.key == key) {
            return known;
        }
        let status = Git::observer(&key.1, &self.heritage.env).status().await.ok()??;
        Some(Survey { key, is_dirty: !status.is_clean() })
    }
}

impl Session {
    pub(super) fn prepare_host(&self) {
        let View { profile, settings, .. } = &self.view;
        let is_shared = settings.limits.as_ref().is_ok_and(|limits| !limits.process_each);
        if !is_shared || self.heritage.env.herdr().is_some() {
            return;
        }
        self.share_setup(true);
        let (crew, profile, api) = (self.crew.clone(), Arc::clone(profile), self.heritage.api.clone());
        let heritage = Arc::clone(&self.heritage);
        actix::spawn(async move {
            let _ = crew.observe(|_, _| {}).await;
            let site = hosts::site(&crew.team(), &profile.cwd, heritage.trusted, &heritage.env);
            crew.hosts.tell(|hosts, ctx| hosts.prepare(site, api, ctx));
        });
    }

    /// The mailbox waits meanwhile, so that parallel calls see each other's names and todos.
    pub(super) fn create(&mut self, request: Request, call: ToolCall, reply: Replier, ctx: &mut Context<Self>) {
        let is_new = self.view.team.made_by(&self.view.session, &call.key()).is_none();
        let folder = self.crew.hub.paths.sessions(&self.crew.id);
        let fork =
            (request.fork == Some(true)).then(|| folder.join(text::digest((&self.view.session, call.key())) + ".fork"));
        // This call may name the forked worker in `after`, so it must not overtake that one.
        if self.forking.as_ref().is_some_and(|earlier| *earlier != call.key()) && call.waited < FORK_PATIENCE {
            self.is_awaited = true;
            return reply.give(Ok(ToolReply::default()));
        }
        self.forking = (is_new && fork.as_ref().is_some_and(|fork| !fork.exists())).then(|| call.key());
        if self.forking.is_some() {
            return reply.give(
                std::fs::create_dir_all(folder)
                    .map_err(explain)
                    .map(|()| ToolReply { export: fork, ..ToolReply::default() }),
            );
        }
        self.share_setup(true);
        let keeps_todos = !has_rival_works(&self.taken);
        let creation = Creation {
            view: self.view.clone(),
            heritage: Arc::clone(&self.heritage),
            crew: self.crew.clone(),
            keeps_todos,
        };
        let known = self.survey.clone();
        let create = async move {
            let made = if is_new { creation.run(request, &call, fork.clone()).await } else { Ok(()) };
            fork.iter().filter(|_| made.is_err()).for_each(|fork| drop(std::fs::remove_file(fork)));
            (made, creation.survey(&call, known).await, call)
        };
        ctx.wait(create.into_actor(self).map(|(made, survey, call), session, _| {
            let entries = session.keep_books();
            let is_dirty = survey.as_ref().is_some_and(|survey| survey.is_dirty);
            session.survey = survey.or(session.survey.take());
            let result =
                made.map_or_else(|refusal| Some(ToolResult::error(refusal)), |()| session.receipt(&call, is_dirty));
            session.is_awaited |= result.is_none();
            reply.give_with(ToolReply { result, ..ToolReply::default() }, entries);
            session.show();
        }));
    }

    /// Nothing while its pane is still being opened.
    fn receipt(&self, call: &ToolCall, is_dirty: bool) -> Option<ToolResult> {
        let team = &self.view.team;
        let worker = team.made_by(&self.view.session, &call.key())?;
        if worker.spec.herdr.is_some() && worker.pane.is_none() {
            match worker.phase {
                Phase::Ended(_) if !worker.has_succeeded() => {
                    return Some(ToolResult::error(team.report(worker, now())).delivering(letters_from(team, worker)));
                }
                Phase::Running | Phase::Stopping(_) if call.waited < PANE_PATIENCE => return None,
                Phase::Prepared if call.waited < PANE_PATIENCE && worker.spec.after.is_empty() => {
                    return None;
                }
                _ => {}
            }
        }
        let caveat = if is_dirty {
            " Your checkout has uncommitted changes, which this worker does not see without includeUncommitted."
        } else {
            ""
        };
        let mut details = Team::handles(worker);
        if worker.phase == Phase::Prepared {
            details["assignment"] = worker.spec.assignment.clone().into();
        }
        Some(ToolResult::new(team.receipt(worker, now()) + caveat, details))
    }
}
