//! The question that a confined session asks before each tool call: whether to wait, run it or refuse it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use kelpie_monitor::files::{resolve_path, run_blocking};
use kelpie_monitor::sandbox::{Launcher, Purpose};

use super::Session;
use crate::actors::crew::Crew;
use crate::explain;
use crate::link::Replier;
use crate::protocol::Preflight;

impl Session {
    pub(super) fn answer_preflight(&mut self, written_path: Option<PathBuf>, reply: Replier) {
        self.is_awaited = true;
        let (crew, session_id) = (self.crew.clone(), self.view.session.clone());
        actix::spawn(
            async move { reply.give(decide_preflight(&crew, &session_id, written_path).await.map_err(explain)) },
        );
    }
}

async fn decide_preflight(crew: &Crew, session_id: &str, written_path: Option<PathBuf>) -> Result<Preflight> {
    let team = crew.team();
    let owner = team.find_worktree_owner(session_id);
    if owner.is_some_and(|owner| owner.is_setting_up()) {
        return Ok(Preflight::Wait);
    }
    let launcher = crew.get_launcher(session_id).await;
    let Some(launcher) = launcher.filter(|_| owner.is_none_or(|owner| owner.setup.is_complete)) else {
        return Ok(Preflight::Refuse { reason: "Nothing was run, because the worktree has not been set up.".into() });
    };
    let variables = launcher.get_variables();
    if let Some(path) = written_path
        && let Some(reason) = run_blocking(move || check_write(&launcher, &path)).await?
    {
        return Ok(Preflight::Refuse { reason });
    }
    Ok(Preflight::Run { variables, note: owner.and_then(|owner| owner.setup.format_worker_note()) })
}

/// The reason to refuse a write to `path`, if there is one.
fn check_write(launcher: &Launcher, path: &Path) -> Result<Option<String>> {
    let (policy, target) = (launcher.load_policy()?, resolve_path(path));
    let is_git_data = target.starts_with(&policy.common_directory) && !target.starts_with(&policy.worktree);
    if !is_git_data && launcher.build_rules(&policy, Purpose::Worker).allows_write(&target) {
        return Ok(None);
    }
    let target = target.to_string_lossy();
    let advice = match policy.path_map.map_text(&target) {
        own_path if own_path != target => format!("Use {own_path} instead."),
        _ => format!("Your files are in {}.", policy.worktree.display()),
    };
    Ok(Some(format!("Nothing was written: {target} is outside your worktree and belongs to the user. {advice}")))
}
