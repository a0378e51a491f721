//! The steps that make a new worktree ready: copies, the command policy, `post-checkout`, and the final record.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use kelpie_agents::profile::Env;
use kelpie_agents::text;
use kelpie_agents::workspace::file_names;
use kelpie_agents::workspace::path_map::PathMap;
use kelpie_agents::workspace::policy::CommandPolicy;
use tokio_util::sync::CancellationToken;

use super::Worktree;
use super::exclusions::DEPENDENCIES;
use crate::files::{delete_tree, resolve_path, run_blocking};
use crate::workspace::CopyRecord;
use crate::workspace::copy_plan::{CopyReport, CopyRequest};
use crate::workspace::dependency_cache::DependencyCache;
use crate::workspace::ports::reserve_ports;
use crate::workspace::python::PYTHON_MANIFESTS;
use crate::workspace::toolchains::Project;

const OTHER_MANIFESTS: [&str; 4] = ["Cargo.toml", "go.mod", "go.work", "package.json"];
const MAX_MANIFEST_COUNT: usize = 200;
const MAX_SECRET_FILES: usize = 200;
/// Each is a mount or a rule for every check.
const MAX_READABLE_PATHS: usize = 64;
/// Tools that share these directories of the primary checkout between its worktrees.
const SHARED_CACHES: [&str; 2] = [".turbo", ".nx"];
const IDENTITY_KEY_PREFIXES: [&str; 5] = ["user.", "author.", "committer.", "gpg.", "commit.gpgsign"];

pub struct SetupRequest<'a> {
    pub env: &'a Env,
    /// For a worker whose parent has a worktree: the parent's policy, which then applies too.
    pub parent_policy: Option<CommandPolicy>,
    pub includes_uncommitted: bool,
    /// The commands that will run, which may name a virtual environment.
    pub commands: String,
    /// `taskDir`, which stays writable if it is below the checkout's `var`.
    pub task_directory: Option<PathBuf>,
    pub max_copy_bytes: u64,
    pub kelpie_home: &'a Path,
    pub port_directory: PathBuf,
    /// The daemon's lock. A daemon that a confined command started could not land anything.
    pub lock_file: PathBuf,
    pub cache: DependencyCache,
    pub cancel: &'a CancellationToken,
}

/// `checkout`, and each other path for it that `env` uses, as through a symbolic link.
fn find_path_aliases(checkout: &Path, env: &Env) -> BTreeSet<PathBuf> {
    let paths = env.0.values().flat_map(|value| value.split(':')).map(Path::new).filter(|path| path.is_absolute());
    let ancestors: BTreeSet<&Path> = paths.flat_map(Path::ancestors).collect();
    let aliases = ancestors.into_iter().filter(|path| path.canonicalize().is_ok_and(|it| it == checkout));
    aliases.chain([checkout]).map(|path| path.components().collect()).collect()
}

impl Worktree<'_> {
    /// Copies the ignored files and writes the command policy, unless that has been done.
    pub async fn prepare_files(&self, request: SetupRequest<'_>) -> Result<CopyRecord> {
        let mut record = match self.state_directory.load_copy_record()? {
            Some(record) if self.state_directory.has_policy() => return Ok(record),
            Some(record) => record,
            None => {
                let files = self.list_output_files().await?.files.into_iter().map(|(path, _)| path);
                CopyRecord { preexisting_files: files.collect(), has_earlier_work: true, ..CopyRecord::default() }
            }
        };
        self.state_directory.save_copy_record(&record)?;
        // A repository of dotfiles must not get a copy of the whole home directory, nor make all of it read-only.
        let is_home = request.env.with_home("~").canonicalize().is_ok_and(|home| home.starts_with(&self.repo.top));
        let (ignored_paths, manifests, source_paths, ()) = tokio::try_join!(
            self.list_paths_to_copy(request.includes_uncommitted),
            self.list_manifests(),
            self.list_source_paths(is_home),
            self.copy_identity(),
        )?;
        let (mut policy, report) = self.copy_files(&request, &ignored_paths, source_paths, is_home).await?;
        let project = Project {
            checkout: &self.repo.top,
            prefix: &self.repo.prefix,
            manifests: &manifests,
            env: request.env,
            mark: &self.git.mark,
            state_directory: &self.state_directory,
        };
        project.link_sibling_directories(&mut policy)?;
        project.create_python_overlays(&mut policy, &report.overlay_environments, &request.commands).await?;
        project.isolate_cargo_directories(&mut policy).await;
        project.map_go_workspace(&mut policy).await?;
        let port = reserve_ports(&request.port_directory, &self.state_directory)?;
        policy.variables.insert("KELPIE_PORT".into(), port.to_string());
        policy.variables.entry("KELPIE_CHECKOUT".into()).or_insert(self.repo.top.to_string_lossy().into());
        if let Some(directory) = request.task_directory.as_deref().map(resolve_path)
            && directory.parent().is_some_and(|parent| parent.starts_with(self.repo.top.join("var")))
        {
            std::fs::create_dir_all(&directory)?;
            policy.writable_paths.push(directory);
        }
        policy.read_only_paths.extend(report.link_targets.into_iter().chain([request.lock_file]));

        let omitted = report.omitted_paths.into_iter().filter(|(path, _)| !self.checkout.path.join(path).exists());
        let skipped = report.skipped_entries.into_iter().map(|(path, reason)| (path.display().to_string(), reason));
        record.omitted_paths = omitted.chain(skipped).map(|(path, reason)| format!("{path} ({reason})")).collect();
        record.copied_paths = ignored_paths;
        record.copied_paths.retain(|path| self.checkout.path.join(path).symlink_metadata().is_ok());
        record.warnings = report.warnings;
        self.state_directory.save_copy_record(&record)?;
        self.state_directory.save_policy(&policy)?;
        Ok(record)
    }

    async fn copy_files(
        &self,
        request: &SetupRequest<'_>,
        ignored_paths: &[String],
        source_paths: Vec<PathBuf>,
        is_home: bool,
    ) -> Result<(CommandPolicy, CopyReport)> {
        let copy = CopyRequest {
            checkout: self.repo.top.clone(),
            common_directory: self.repo.common.clone(),
            worktree: self.checkout.path.canonicalize()?,
            kelpie_home: request.kelpie_home.canonicalize()?,
            ignored_paths: ignored_paths.into(),
            requires_include_file: is_home,
            max_byte_count: request.max_copy_bytes,
            cache: request.cache.clone(),
            cancel: request.cancel.clone(),
        };
        let (mut policy, env) = (request.parent_policy.clone().unwrap_or_default(), request.env.clone());
        run_blocking(move || {
            (policy.worktree, policy.common_directory) = (copy.worktree.clone(), copy.common_directory.clone());
            policy.checkout.clone_from(&copy.checkout);
            policy.path_map.home_directory = env.get("HOME").map(PathBuf::from);
            let build_path_map = |omitted_paths: &[String]| {
                let common = copy.common_directory.strip_prefix(&copy.checkout).map(|it| it.to_string_lossy().into());
                let exceptions = [omitted_paths, &Vec::from_iter(common.ok())].concat();
                let mut path_map: PathMap = policy.path_map.clone();
                if is_home {
                    for file in source_paths.iter().filter_map(|path| path.strip_prefix(&copy.checkout).ok()) {
                        path_map.add_mapping(&copy.checkout.join(file), &copy.worktree.join(file), &[]);
                    }
                    return path_map;
                }
                for alias in find_path_aliases(&copy.checkout, &env) {
                    path_map.add_mapping(&alias, &copy.worktree, &exceptions);
                }
                path_map
            };
            let report = copy.copy_ignored_paths(build_path_map)?;
            let omitted_paths: Vec<String> = report.omitted_paths.iter().map(|(path, _)| path.clone()).collect();
            policy.path_map = build_path_map(&omitted_paths);
            let top_level_files =
                copy.ignored_paths.iter().filter(|it| !it.contains('/') && copy.checkout.join(it).is_file());
            let readable = omitted_paths.iter().chain(top_level_files).map(String::as_str).take(MAX_READABLE_PATHS);
            let readable = readable.chain(SHARED_CACHES).chain([".git"]);
            policy.readable_paths.extend(readable.map(|path| copy.checkout.join(path)));
            policy.source_paths.extend(source_paths);
            Ok((policy, report))
        })
        .await
    }

    /// The ignored paths, and the untracked ones that no commit will bring.
    async fn list_paths_to_copy(&self, includes_uncommitted: bool) -> Result<Vec<String>> {
        if !self.repo.top.exists() {
            return Ok(Vec::new());
        }
        let checkout = self.shared.at(&self.repo.top);
        let (mut paths, (mut exclusions, _)) =
            tokio::try_join!(checkout.ignored(&[]), checkout.classify_untracked_files())?;
        exclusions.retain(|_, reason| includes_uncommitted || *reason == DEPENDENCIES);
        paths.retain(|path| !exclusions.keys().any(|directory| Path::new(path).starts_with(directory)));
        paths.extend(exclusions.into_keys());
        Ok(paths)
    }

    async fn list_manifests(&self) -> Result<Vec<PathBuf>> {
        let names = OTHER_MANIFESTS.iter().chain(&PYTHON_MANIFESTS);
        let patterns: Vec<String> = names.map(|name| format!(":(glob)**/{name}")).collect();
        let args: Vec<&str> = ["ls-files", "-z", "--"].into_iter().chain(patterns.iter().map(String::as_str)).collect();
        let mut manifests: Vec<PathBuf> = self.git.paths(&args).await?.into_iter().map(PathBuf::from).collect();
        manifests.sort_by_key(|path| (!path.starts_with(&self.repo.prefix), path.components().count()));
        manifests.truncate(MAX_MANIFEST_COUNT);
        Ok(manifests)
    }

    async fn list_source_paths(&self, is_home: bool) -> Result<Vec<PathBuf>> {
        if !is_home {
            return Ok(vec![self.repo.top.clone()]);
        }
        Ok(self.git.paths(&["ls-files", "-z"]).await?.iter().map(|path| self.repo.top.join(path)).collect())
    }

    /// An `includeIf` or a per-worktree file can give the checkout an identity that the worktree would lack.
    async fn copy_identity(&self) -> Result<()> {
        if !self.repo.top.exists() {
            return Ok(());
        }
        let (checkout, file) = (self.shared.at(&self.repo.top), self.state_directory.join("identity.gitconfig"));
        delete_tree(&file).await?;
        let (expected, actual) = tokio::try_join!(checkout.list_configuration(&[]), self.git.list_configuration(&[]))?;
        let [expected, actual] = [expected, actual].map(BTreeMap::from_iter);
        for (key, value) in &expected {
            if IDENTITY_KEY_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) && actual.get(key) != Some(value) {
                self.shared.run(&["config", "--file", &file.to_string_lossy(), "--", key, value]).await?;
            }
        }
        Ok(())
    }

    /// The shell command that runs `post-checkout` as `git worktree add` does, if there is such a hook.
    pub async fn find_post_checkout_command(&self) -> Result<Option<String>> {
        let mut git = self.git.clone();
        git.options.extend(self.hooks().await?.into_iter().flat_map(|setting| ["-c".into(), setting]));
        let (head, null_id) = (&self.checkout.head, "0".repeat(self.checkout.head.len()));
        let hook = git.find_hook("post-checkout").await?;
        Ok(hook.map(|hook| format!("{} {null_id} {head} 1", text::quote_for_shell(&hook.to_string_lossy()))))
    }

    /// Yarn's Plug'n'Play file reaches the global cache by paths that are relative to the checkout.
    pub fn find_relink_command(&self, record: &CopyRecord) -> Option<(String, PathBuf)> {
        let file = record.copied_paths.iter().map(Path::new).find(|path| path.ends_with(".pnp.cjs"))?;
        Some(("yarn install --immutable".into(), self.checkout.path.join(file.parent()?)))
    }

    /// Records what set-up made, so that none of it is taken for the worker's. `has_run_commands`: tracked files
    /// may have changed, as a lock file does.
    pub async fn finish_setup(&self, has_run_commands: bool) -> Result<()> {
        let mut record = self.state_directory.load_copy_record()?.unwrap_or_default();
        if !record.has_earlier_work {
            let (exclusions, files) = self.update_exclusions().await?;
            record.setup_outputs.extend(exclusions.into_keys().chain(files.iter().cloned()));
            record.setup_outputs.sort();
            self.state_directory.save_copy_record(&record)?;
            if !files.is_empty() {
                self.update_exclusions().await?;
            }
            if has_run_commands && self.git.commit_of("MERGE_HEAD").await?.is_none() {
                self.set_aside_residue().await?;
            }
        }
        let ignored = self.record_generated_files(record.preexisting_files.clone()).await?;
        // A file that is ignored by its own name is local configuration, whatever that name is.
        let get_secret_rank = |path: &PathBuf| {
            let is_ignored_by_name = record.copied_paths.iter().any(|copied| path == Path::new(copied));
            let ranks = [
                file_names::is_secret_file_name(path),
                is_ignored_by_name,
                file_names::is_configuration_file_name(path),
            ];
            ranks.iter().position(|matches| *matches).map(|rank| (rank, path.clone()))
        };
        let candidates: BTreeSet<_> = ignored.files.iter().filter_map(|(path, _)| get_secret_rank(path)).collect();
        record.secret_files = candidates.into_iter().map(|(_, path)| path).take(MAX_SECRET_FILES).collect();
        record.setup_ignored_paths = ignored.roots;
        record.setup_ignored_paths.retain(|path| has_run_commands && !self.repo.top.join(path).exists());
        record.has_run_commands = has_run_commands;
        self.state_directory.save_copy_record(&record)
    }
}
