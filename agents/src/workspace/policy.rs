//! The environment and the file access of the commands that run in one worktree.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::path_map::PathMap;
use crate::profile::Env;

/// These name the user's account or Pi's own files, wherever those are.
const UNMAPPED_VARIABLE_PREFIXES: [&str; 3] = ["KELPIE_", "PI_", "HERDR_"];
const ACCESS_ERRORS: [&str; 4] = ["permission denied", "operation not permitted", "eacces", "eperm"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SandboxMechanism {
    /// A Linux mount namespace.
    Namespace,
    Landlock,
    /// `sandbox-exec` on macOS.
    Seatbelt,
}

/// The value of `kelpie.sandbox`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SandboxSetting {
    #[default]
    Automatic,
    Disabled,
    Only(SandboxMechanism),
}

/// It is stored beside the worktree, so it holds no value from the environment but paths.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandPolicy {
    pub worktree: PathBuf,
    /// The parent's checkout.
    pub checkout: PathBuf,
    pub common_directory: PathBuf,
    pub path_map: PathMap,
    pub variables: BTreeMap<String, String>,
    /// Directories that go in front of `PATH`.
    pub path_prefix: Vec<PathBuf>,
    /// The checkouts that the worktree derives from. No command may write them, and a check may not read them.
    pub source_paths: Vec<PathBuf>,
    /// Paths below `source_paths` that are not source, and that a check may read.
    pub readable_paths: Vec<PathBuf>,
    /// Other paths that no command may write, such as a virtual environment outside the checkout.
    pub read_only_paths: Vec<PathBuf>,
    /// Paths below `source_paths` that are meant for the worker's artifacts.
    pub writable_paths: Vec<PathBuf>,
}

impl CommandPolicy {
    pub fn map_environment(&self, env: &Env) -> Env {
        let mut env = env.without_repository_variables();
        // These are mapped too, since a nested worker inherits some of them from its parent.
        env.0.extend(self.variables.clone());
        for directory in &self.path_prefix {
            env.prepend_search_path(directory);
        }
        for (name, value) in &mut env.0 {
            if name != "HOME" && !UNMAPPED_VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
                *value = self.path_map.map_text(value);
            }
        }
        env
    }

    /// The source paths that `line` of a check's output reports an access error for. `resolve` follows links.
    pub fn find_denied_paths(&self, line: &str, resolve: impl Fn(&Path) -> Option<PathBuf>) -> Vec<PathBuf> {
        let lowercase_line = line.to_lowercase();
        if !ACCESS_ERRORS.iter().any(|error| lowercase_line.contains(error)) {
            return Vec::new();
        }
        let fields =
            line.split(['"', '\'', '`', ':', ',', '(', ')']).filter_map(|field| Some(&field[field.find('/')?..]));
        // A path may contain spaces, or be followed by one.
        let resolve_field =
            |field: &str| resolve(field.trim().as_ref()).or_else(|| resolve(field.split(' ').next()?.as_ref()));
        let is_source = |path: &PathBuf| self.source_paths.iter().any(|source| path.starts_with(source));
        fields.filter_map(resolve_field).filter(|path| is_source(path) && !self.is_readable_in_check(path)).collect()
    }

    fn is_readable_in_check(&self, path: &Path) -> bool {
        let mut readable_paths = self.readable_paths.iter().chain([&self.worktree, &self.common_directory]);
        readable_paths.any(|readable| path.starts_with(readable))
    }
}
