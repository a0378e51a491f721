//! A worker's transcript and diff, read for the screens and the command line.

use anyhow::{Context, Result};
use kelpie_agents::profile::Env;
use kelpie_agents::team::{Team, Worker};
use kelpie_monitor::files;
use kelpie_monitor::git::{Git, Worktree};
use kelpie_tui::{Detail, Part, Wanted};
use tokio::io::AsyncReadExt;

use crate::explain;
use crate::paths::Paths;

const SHOWN_BYTES: u64 = 1 << 20;

pub async fn diff(worker: &Worker, env: &Env, with_binaries: bool) -> Result<std::fs::File> {
    let found = worker.spec.repo.as_ref().zip(worker.checkout.clone());
    let (repo, checkout) = found
        .with_context(|| format!("{} has no worktree; its edits are in {}", worker.name, worker.spec.cwd.display()))?;
    Worktree::new(&Git::observer(&repo.common, env), repo, checkout).diff(with_binaries).await
}

async fn diff_to_show(worker: &Worker, env: &Env) -> Result<String> {
    let mut patch = tokio::fs::File::from_std(diff(worker, env, false).await?).take(SHOWN_BYTES);
    let mut start = Vec::new();
    let is_cut = patch.read_to_end(&mut start).await? as u64 == SHOWN_BYTES;
    let note = if is_cut { "\n[Cut at 1 MiB. `kelpie diff` prints all of it.]" } else { "" };
    Ok(format!("{}{note}", String::from_utf8_lossy(&start)))
}

pub async fn load(paths: &Paths, team: &Team, wanted: &Wanted, env: &Env) -> Detail {
    let mut detail = Detail { worker: wanted.worker.clone(), transcript: None, diff: None };
    match (&wanted.part, team.worker(&wanted.worker)) {
        (Part::Diff, Some(worker)) => detail.diff = Some(diff_to_show(worker, env).await.unwrap_or_else(explain)),
        _ => detail.transcript = Some(files::load_transcript(paths.session(&team.id, &wanted.worker)).await),
    }
    detail
}
