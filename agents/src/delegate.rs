//! From the arguments of `AgentCreate` to the record of a worker that has no more than its parent.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use crate::branch::Branch;
use crate::models::{Catalog, split_thinking};
use crate::profile::{Env, HerdrSeat, Heritage, Profile};
use crate::roles::{Role, Roles};
use crate::team::{Phase, Repo, Spec, Team, Worker};
use crate::tools::{self, Family};
use crate::workspace::path_map::find_path;
use crate::{Result, books, text};

const MAX_NAME: usize = 40;
const MAX_NOTE: usize = 2000;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub assignment: String,
    pub name: Option<String>,
    pub task_id: Option<String>,
    pub work_id: Option<String>,
    pub role: Option<String>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub fork: Option<bool>,
    pub cwd: Option<String>,
    pub worktree: Option<bool>,
    pub include_uncommitted: Option<bool>,
    pub verify: Option<String>,
    pub land: Option<bool>,
    pub after: Option<Vec<String>>,
    pub max_cost_usd: Option<f64>,
    pub max_minutes: Option<f64>,
    pub pane: Option<bool>,
    pub send: Option<bool>,
    pub on_signal: Option<String>,
    pub on_done: Option<String>,
    pub task_dir: Option<String>,
}

/// The session that delegates.
pub struct Parent<'a> {
    pub session: &'a str,
    pub profile: &'a Profile,
    pub heritage: &'a Heritage,
    pub branch: &'a Branch,
    pub team: &'a Team,
    pub roles: &'a Roles,
}

/// What the supervisor has found out or chosen for this call.
pub struct Setting {
    pub id: String,
    pub call: String,
    pub anchor: Option<String>,
    pub cwd: PathBuf,
    /// Whether `cwd` is the parent's own folder.
    pub at_home: bool,
    pub repo: Option<Repo>,
    pub fork: Option<PathBuf>,
}

impl Parent<'_> {
    /// The folder that `cwd` names. Whether it exists is for the caller to see.
    pub fn folder(&self, request: &Request) -> PathBuf {
        self.profile.cwd.join(self.heritage.env.with_home(request.cwd.as_deref().unwrap_or_default()))
    }

    fn predecessors(&self, request: &Request) -> Result<Vec<&Arc<Worker>>> {
        let find = |name: &String| {
            let named = self.team.find(self.session, name).map_err(|fault| format!("after: {fault}"))?;
            // A todo's first worker has its ID for a name, and may have failed and been replaced.
            let has_failed = named.outcome().is_some_and(|outcome| !outcome.is_success());
            Ok(self.team.successor(named).filter(|_| has_failed).unwrap_or(named))
        };
        request.after.iter().flatten().map(find).collect()
    }

    /// A worker needs a worktree to land from, and to see code that its predecessors have not landed.
    pub fn wants_worktree(&self, request: &Request) -> Result<bool> {
        let apart = self.predecessors(request)?.iter().any(|earlier| earlier.spec.repo.is_some());
        let role = request.role.as_deref().map(|name| self.roles.get(name)).transpose()?;
        Ok(role.is_some_and(|role| role.needs_worktree)
            || request.land == Some(true)
            || request.include_uncommitted == Some(true)
            || request.worktree.unwrap_or(apart))
    }

    pub fn plan(&self, request: Request, setting: Setting) -> Result<Worker> {
        let role = request.role.as_deref().map(|name| self.roles.get(name)).transpose()?;
        let (model, thinking) = self.model(&request, role)?;
        if let Some(role) = role {
            let tools = self.profile.tools.iter().chain(&self.heritage.reachable);
            role.restrictions
                .check_denied_names(tools)
                .map_err(|error| format!("The role {} is refused: {error}.", role.name))?;
        }
        if request.land == Some(true) {
            self.profile.check_may_edit(self.heritage, "land")?;
        }
        self.profile.check_may_verify(request.verify.as_deref())?;
        let land_on = request.land.unwrap_or(false).then(|| landing_branch(setting.repo.as_ref())).transpose()?;
        let predecessors = self.predecessors(&request)?;
        for earlier in &predecessors {
            check_sees(earlier, setting.repo.as_ref())?;
        }
        // The code of such a predecessor contains the user's uncommitted changes, which a commit must not publish.
        let includes_uncommitted = setting.repo.is_some()
            && (request.include_uncommitted == Some(true)
                || predecessors.iter().any(|earlier| earlier.spec.includes_uncommitted));
        for (field, note) in [("onSignal", &request.on_signal), ("onDone", &request.on_done)] {
            text::within(field, note.as_deref().unwrap_or_default(), MAX_NOTE)?;
        }
        let todo = books::assign(&request, self)?;
        let name = self.name(request.name.as_deref(), todo.as_ref().map(|todo| todo.id.as_str()))?;
        let notes: Vec<&str> =
            [&request.on_signal, &request.on_done].into_iter().flatten().map(AsRef::as_ref).collect();
        let allowed = |tool: &&String| role.is_none_or(|role| role.allows(tool));
        let spec = Spec {
            instructions: role.map(|role| role.instructions.clone()).unwrap_or_default(),
            model,
            thinking,
            tools: self.tools(role),
            reachable: self.heritage.reachable.iter().filter(allowed).cloned().collect(),
            unrestricted: self.heritage.unrestricted && role.is_none_or(|role| role.restrictions.is_empty()),
            cwd: setting.cwd,
            trusted: self.heritage.trusted && setting.at_home,
            fork: setting.fork,
            repo: setting.repo,
            includes_uncommitted,
            read_only_scope: None,
            after: predecessors.iter().map(|earlier| earlier.id.clone()).collect(),
            max_cost_usd: request.max_cost_usd,
            max_minutes: request.max_minutes,
            herdr: self.herdr(request.pane)?,
            note: (!notes.is_empty()).then(|| notes.join(" ")),
            task_dir: request.task_dir,
            verify: request.verify,
            assignment: request.assignment,
        };
        Ok(Worker {
            id: setting.id,
            parent: self.session.into(),
            call: setting.call,
            anchors: setting.anchor.into_iter().collect(),
            name,
            todo,
            spec: Arc::new(spec),
            phase: if request.send == Some(false) { Phase::Prepared } else { Phase::Held },
            land_on,
            ..Worker::default()
        })
    }

    fn model(&self, request: &Request, role: Option<&Role>) -> Result<(String, String)> {
        let catalog = Catalog { models: &self.heritage.models, current: self.heritage.model.as_deref() };
        let of_role = role.and_then(|role| role.model.as_deref()).filter(|_| request.provider.is_none());
        let (model, level) = match (request.model.as_deref().map(split_thinking), of_role.map(split_thinking)) {
            (Some((model, level)), _) => (catalog.choose(request.provider.as_deref(), Some(model))?, level),
            (None, Some((model, level))) => {
                (catalog.choose_for_role(model).map_err(|fault| format!("The role's {fault}"))?, level)
            }
            (None, None) => (catalog.choose(request.provider.as_deref(), None)?, None),
        };
        let thinking = request.thinking.as_deref().or(level).or(role.and_then(|role| role.thinking.as_deref()));
        Ok((model, thinking.unwrap_or(&self.heritage.thinking).into()))
    }

    fn tools(&self, role: Option<&Role>) -> Vec<String> {
        let mut tools = self.profile.tools.clone();
        // Whoever has a shell can search, so a role may ask for the search tools by name.
        if self.profile.has_tool("bash") && role.is_some_and(|role| role.restrictions.has_allowed_list()) {
            tools.extend(
                ["grep", "find", "ls"].into_iter().filter(|tool| !self.profile.has_tool(tool)).map(String::from),
            );
        }
        // A worker's lists touch nothing but its own session, so no role takes them away.
        let own_books = |tool: &str| tools::family(tool) == Some(Family::Works);
        tools.retain(|tool| own_books(tool) || role.is_none_or(|role| role.allows(tool)));
        for always in ["task_list", "AgentAsk"] {
            if !tools.iter().any(|tool| tool == always) {
                tools.push(always.into());
            }
        }
        tools
    }

    fn herdr(&self, pane: Option<bool>) -> Result<Option<HerdrSeat>> {
        let has_key = self.heritage.env.get(Env::API_KEY).is_some();
        match (pane, self.heritage.env.herdr()) {
            (Some(true), None) => {
                Err("pane: true needs this Pi to run in a Herdr pane, and it does not. Leave out pane.".into())
            }
            (Some(true), _) if has_key => Err("A pane cannot be handed this Pi's --api-key. Leave out pane.".into()),
            (Some(false), _) => Ok(None),
            (_, seat) => Ok(seat.filter(|_| !has_key)),
        }
    }

    fn name(&self, wanted: Option<&str>, todo: Option<&str>) -> Result<String> {
        let holder = |name: &str| {
            let name = name.to_lowercase();
            self.team.children(self.session).find(|worker| !worker.is_closed() && worker.name.to_lowercase() == name)
        };
        let Some(wanted) = wanted else {
            let fallback = format!("A{}", self.team.workers.len() + 1);
            return Ok(text::unused(todo.unwrap_or(&fallback), |name| holder(name).is_some()));
        };
        let name = Worker::name_from(wanted);
        text::within("name", &name, MAX_NAME)?;
        match holder(&name) {
            _ if name.is_empty() => Err("name needs a letter or a digit.".into()),
            Some(worker) => Err(format!(
                "name {name} belongs to a worker that is {}. Choose another, or reuse it with AgentSend.",
                worker.state()
            )),
            None => Ok(name),
        }
    }
}

/// The paths in the parent's own checkout that the command `verify` names. `resolve` follows links.
pub fn find_checkout_paths(verify: &str, repo: &Repo, env: &Env, resolve: impl Fn(&Path) -> PathBuf) -> Vec<PathBuf> {
    let ends_word = |c: char| c.is_whitespace() || "\"'`;&|<>():,=".contains(c);
    let (command, top) = (env.expand_home_references(verify), repo.top.to_string_lossy());
    let suffixes = find_path(&command, &top).map(|index| &command[index + top.len()..]);
    let named = suffixes.map(|suffix| format!("{top}{}", suffix.split(ends_word).next().unwrap_or_default()).into());
    let others = command.split(ends_word).filter(|word| word.starts_with('/') && !word.starts_with(&*top));
    named.chain(others.map(|word| resolve(word.as_ref())).filter(|path| path.starts_with(&repo.top))).collect()
}

pub fn landing_branch(repo: Option<&Repo>) -> Result<String> {
    let branch = repo.and_then(|repo| repo.branch.clone());
    branch.ok_or_else(|| "HEAD is detached, so there is no branch to land on. Check out a branch first.".into())
}

/// Refuses an ordering in which the later worker could not see the earlier one's code.
fn check_sees(earlier: &Worker, repo: Option<&Repo>) -> Result<()> {
    let name = &earlier.name;
    if earlier.is_closed() && !earlier.has_succeeded() {
        return Err(format!("after: {name} was closed without success."));
    }
    match (&earlier.spec.repo, repo) {
        (Some(_), None) if earlier.land_on.is_none() => {
            Err(format!("after: the code of {name} is on a branch of its own. Leave out worktree: false."))
        }
        _ => Ok(()),
    }
}
