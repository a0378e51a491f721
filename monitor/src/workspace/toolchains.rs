//! Build directories and workspace files outside the checkout that would still tie a worktree to the user's source.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kelpie_agents::profile::Env;
use kelpie_agents::text;
use kelpie_agents::workspace::policy::CommandPolicy;
use serde_json::Value;

use super::StateDirectory;
use crate::command::isolated;
use crate::process::Mark;

const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
/// Each variable that selects one of Cargo's output directories, with its key in `cargo metadata`.
const CARGO_DIRECTORIES: [(&str, &str); 2] =
    [("CARGO_TARGET_DIR", "target_directory"), ("CARGO_BUILD_BUILD_DIR", "build_directory")];

/// One project, as the user's toolchains see it.
pub struct Project<'a> {
    pub checkout: &'a Path,
    /// The worker's directory, relative to the root.
    pub prefix: &'a Path,
    /// The tracked manifests, such as `Cargo.toml`, relative to the root. The shallowest come first.
    pub manifests: &'a [PathBuf],
    /// The user's environment, not yet mapped.
    pub env: &'a Env,
    pub mark: &'a Mark,
    pub state_directory: &'a StateDirectory,
}

impl Project<'_> {
    pub(super) fn find_manifest(&self, name: &str) -> Option<&Path> {
        let mut manifests = self.manifests.iter().map(PathBuf::as_path).filter(|path| path.ends_with(name));
        manifests.clone().find(|path| path.starts_with(self.prefix)).or_else(|| manifests.next())
    }

    /// The standard output of a short command.
    pub(super) async fn query_program(
        &self,
        program: &Path,
        args: &[&str],
        directory: &Path,
        env: &Env,
    ) -> Result<String> {
        let output = isolated(program, directory, env, self.mark).args(args).kill_on_drop(true).output();
        let output = tokio::time::timeout(QUERY_TIMEOUT, output).await.map_err(std::io::Error::from).flatten();
        let output = output.with_context(|| format!("cannot run {}", program.display()))?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{} failed: {}", program.display(), text::tail(stderr.trim(), 1000));
        Ok(String::from_utf8_lossy(&output.stdout).trim_end().into())
    }

    /// In a shared target directory, Cargo takes the user's binary for the worker's, and then overwrites it.
    pub async fn isolate_cargo_directories(&self, policy: &mut CommandPolicy) {
        let Some(manifest) = self.find_manifest("Cargo.toml") else { return };
        let (manifest, env) = (policy.worktree.join(manifest), policy.map_environment(self.env));
        let args = ["metadata", "--no-deps", "--offline", "--format-version=1"];
        let metadata = self.query_program("cargo".as_ref(), &args, manifest.parent().unwrap_or(&manifest), &env).await;
        // Without Cargo, or with a broken manifest, only the variables are known.
        let metadata: Value = metadata.ok().and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        let mut isolated_directories = Vec::new();
        for (variable, key) in CARGO_DIRECTORIES {
            let Some(directory) = metadata[key].as_str().or(env.get(variable)).map(PathBuf::from) else { continue };
            let is_shared = directory.is_absolute() && !directory.starts_with(&policy.worktree);
            if is_shared && !isolated_directories.contains(&directory) {
                let own_directory = self.state_directory.join(&format!("cargo-{key}"));
                policy.variables.insert(variable.into(), own_directory.to_string_lossy().into());
                policy.path_map.add_mapping(&directory, &own_directory, &[]);
                isolated_directories.push(directory);
            }
        }
    }

    /// A `go.work` outside the checkout lists the user's modules, so the worktree gets one that lists its own.
    pub async fn map_go_workspace(&self, policy: &mut CommandPolicy) -> Result<()> {
        let is_go_file = |path: &PathBuf| path.is_absolute() && path.is_file() && !path.starts_with(self.checkout);
        let original = match self.env.get("GOWORK") {
            Some(path) => Some(PathBuf::from(path)).filter(is_go_file),
            None => self.checkout.ancestors().map(|it| it.join("go.work")).find(|it| it.exists()).filter(is_go_file),
        };
        let Some(original) = original.filter(|_| self.find_manifest("go.mod").is_some()) else { return Ok(()) };
        let map_word = |word: &str| {
            let path = original.with_file_name(word.trim().trim_matches('"')).canonicalize().ok();
            match path.filter(|_| word.trim_start_matches('"').starts_with(['.', '/']) && !word.starts_with("//")) {
                Some(path) => {
                    let separator = &word[word.trim_end().len()..];
                    format!("{:?}{separator}", policy.path_map.map_text(&path.to_string_lossy()))
                }
                None => word.into(),
            }
        };
        let mapped: String =
            std::fs::read_to_string(&original)?.split_inclusive(char::is_whitespace).map(map_word).collect();
        let own_file = self.state_directory.join("go.work");
        std::fs::write(&own_file, mapped)?;
        policy.variables.insert("GOWORK".into(), own_file.to_string_lossy().into());
        Ok(())
    }

    /// Makes a relative dependency on a neighbouring directory, such as `../library`, resolve from the worktree.
    pub fn link_sibling_directories(&self, policy: &mut CommandPolicy) -> Result<()> {
        let (Some(parent), Some(own_parent)) = (self.checkout.parent(), policy.worktree.parent()) else {
            return Ok(());
        };
        for manifest in self.manifests {
            let text = std::fs::read_to_string(policy.worktree.join(manifest)).unwrap_or_default();
            for suffix in text.split(&"../".repeat(manifest.components().count())).skip(1) {
                let name =
                    suffix.split(|it: char| !it.is_alphanumeric() && !"._-".contains(it)).next().unwrap_or_default();
                let (sibling, link) = (parent.join(name), own_parent.join(name));
                if !name.is_empty() && sibling.is_dir() && link.symlink_metadata().is_err() {
                    std::os::unix::fs::symlink(&sibling, link)?;
                    policy.read_only_paths.push(sibling);
                }
            }
        }
        Ok(())
    }
}
