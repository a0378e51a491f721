//! Runs a worktree's set-up, beside the job that the worker's phase calls for.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kelpie_agents::profile::Env;
use kelpie_agents::team::{Setup, Worker};
use kelpie_agents::text;
use kelpie_monitor::command::{ScriptResult, TimedScript};
use kelpie_monitor::git::{SetupRequest, Worktree};
use kelpie_monitor::process::Mark;
use kelpie_monitor::sandbox::Purpose;
use kelpie_monitor::workspace::{CopyRecord, StateDirectory};
use tokio::sync::MutexGuard;
use tokio_util::sync::CancellationToken;

use super::Hands;
use crate::explain;

const MAX_LOG_BYTES: usize = 8 << 20;
const COPY_ACTIVITY: &str = "copying ignored files";

impl Hands {
    /// Never returns.
    pub(super) async fn drive_setup(&self) {
        loop {
            self.until(Worker::is_setting_up).await;
            let _lease = self.crew.lease();
            let run_setup = async |cancel: CancellationToken| {
                (self.run_with_recovery(&cancel, async || self.run_setup(&cancel).await).await, cancel.is_cancelled())
            };
            match self.run_until(|worker| !worker.is_setting_up(), run_setup).await {
                (Ok(setup), _) => self.report(move |team, id, now| team.record_setup(id, setup, now)).await,
                (Err(_), true) => {}
                (Err(error), false) => self.report(|team, id, now| team.fail_setup(id, &explain(error), now)).await,
            }
        }
    }

    /// The lock on the worktree, once that exists and has been set up.
    pub(super) async fn lock_ready_worktree(&self, cancel: &CancellationToken) -> Result<MutexGuard<'_, ()>> {
        loop {
            cancel.run_until_cancelled(self.until(|worker| !worker.is_setting_up())).await;
            let guard = self.bench.lock().await;
            anyhow::ensure!(!cancel.is_cancelled(), "it was interrupted");
            let worker = self.worker();
            match self.open_worktree(&worker, &self.any_env()).await {
                Some(tree) if tree.is_damaged() || !worker.setup.is_complete => self.request_setup().await,
                Some(tree) => return tree.recover_from_interruption().await.map(|()| guard),
                None => return Ok(guard),
            }
            anyhow::ensure!(self.worker().is_setting_up(), "it was interrupted");
        }
    }

    pub(super) async fn request_setup(&self) {
        self.report(|team, id, now| team.record_setup(id, Setup::default(), now)).await;
    }

    /// Nothing waits for this to be saved.
    fn show_setup_activity(&self, activity: &str) {
        let (id, setup) = (self.id.clone(), Setup { activity: activity.into(), ..Setup::default() });
        drop(self.crew.observe(move |team, now| team.record_setup(&id, setup, now)));
    }

    pub(super) async fn prepare_files(
        &self,
        tree: &Worktree<'_>,
        env: &Env,
        cancel: &CancellationToken,
    ) -> Result<CopyRecord> {
        let (team, worker, paths) = (self.crew.team(), self.worker(), &self.crew.hub.paths);
        let parent_worktree = team.find_worktree_owner(&worker.parent).and_then(Worker::worktree);
        let parent_state = parent_worktree.map(|checkout| StateDirectory::for_worktree(&checkout.path));
        let limits = &team.head.limits;
        let commands = [worker.spec.verify.as_deref(), limits.setup_command.as_deref(), env.get("KELPIE_SHELL_PREFIX")];
        let request = SetupRequest {
            env,
            parent_policy: parent_state.filter(StateDirectory::has_policy).map(|it| it.load_policy()).transpose()?,
            includes_uncommitted: worker.spec.includes_uncommitted,
            commands: commands.into_iter().flatten().collect::<Vec<_>>().join("\n"),
            task_directory: worker.spec.task_dir.as_ref().map(Into::into),
            max_copy_bytes: limits.get_max_copy_bytes(),
            kelpie_home: &paths.home,
            port_directory: paths.get_port_directory(),
            lock_file: paths.lock(),
            cache: paths.get_dependency_cache(),
            cancel,
        };
        tree.prepare_files(request).await
    }

    async fn run_setup(&self, cancel: &CancellationToken) -> Result<Setup> {
        let (env, _guard) = (self.env_for(cancel).await?, self.bench.lock().await);
        let worker = self.worker();
        let tree = self.open_worktree(&worker, &env).await.context("it has no worktree")?;
        self.show_setup_activity(COPY_ACTIVITY);
        tree.restore().await?;
        let (record, hook) = tokio::join!(self.prepare_files(&tree, &env, cancel), tree.find_post_checkout_command());
        let (record, setup_command) = (record?, self.crew.team().head.limits.setup_command.clone());
        let commands = [
            ("yarn install", tree.find_relink_command(&record)),
            ("the post-checkout hook", hook?.map(|script| (script, tree.checkout.path.clone()))),
            ("kelpie.setup", setup_command.map(|script| (script, worker.folder()))),
        ];
        let commands = Vec::from_iter(commands.into_iter().filter_map(|(name, command)| Some((name, command?))));
        let run_commands = async {
            for (name, (script, directory)) in &commands {
                self.run_setup_command(name, script, directory, &env, cancel).await?;
            }
            anyhow::Ok(())
        };
        let result = run_commands.await;
        tree.finish_setup(!commands.is_empty()).await?;
        result?;
        Ok(Setup {
            is_complete: true,
            activity: String::new(),
            omitted_paths: record.omitted_paths.into_iter().take(Setup::MAX_OMITTED_PATHS).collect(),
            warnings: record.warnings,
            unconfined_reason: self.crew.get_sandbox_support().await.err(),
        })
    }

    async fn run_setup_command(
        &self,
        name: &str,
        script: &str,
        directory: &std::path::Path,
        env: &Env,
        cancel: &CancellationToken,
    ) -> Result<()> {
        self.show_setup_activity(&format!("running {name}"));
        let timeout = Duration::try_from_secs_f64(self.crew.team().head.limits.setup_minutes * 60.0);
        let (launcher, mark) = (self.crew.get_worktree_launcher(&self.id).await, Mark::new("setup", &self.id));
        let (launcher, timeout) = (launcher.as_ref(), timeout.unwrap_or(Duration::MAX));
        let log_path = self.crew.hub.paths.get_setup_log(&self.crew.id, &self.id);
        std::fs::create_dir_all(log_path.parent().unwrap_or(&log_path))?;
        let mut log = std::fs::File::options().create(true).append(true).open(&log_path)?;
        writeln!(log, "$ {script}")?;
        let mut logged_byte_count = 0;
        let append_to_log = |lines: &str| {
            logged_byte_count += lines.len();
            // A full disk must not hide the command's own result.
            if logged_byte_count <= MAX_LOG_BYTES && log.write_all(text::plain(lines).as_bytes()).is_err() {
                logged_byte_count = MAX_LOG_BYTES + 1;
            }
        };
        let script = TimedScript { script, directory, env, mark, timeout, launcher };
        match script.run(Purpose::Hook, cancel, append_to_log).await? {
            ScriptResult { failure: None, .. } => Ok(()),
            ScriptResult { failure: Some(failure), output } => {
                bail!("{name} {failure}. Its log is {}\n{output}", log_path.display())
            }
        }
    }
}
