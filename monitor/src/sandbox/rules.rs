//! Which paths a command may read and write, independent of the mechanism.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kelpie_agents::team::ReadOnlyScope;
use kelpie_agents::workspace::policy::CommandPolicy;

use super::Purpose;
use crate::files::list_directory;

/// What a Git command changes first when it runs in a checkout, apart from the files.
const CHECKOUT_GIT_FILES: [&str; 4] = ["HEAD", "index", "COMMIT_EDITMSG", "config.worktree"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Writable,
    ReadOnly,
    Denied,
}

/// The rule of the longest matching path applies. Anything without a rule is writable.
#[derive(Debug, Default)]
pub struct Rules {
    /// Canonical paths. An ancestor sorts before its descendants.
    pub(super) paths: BTreeMap<PathBuf, Access>,
    /// Read-only entries of a directory that must itself stay writable, which Landlock cannot express.
    pub(super) git_paths: Vec<PathBuf>,
}

impl FromIterator<(PathBuf, Access)> for Rules {
    fn from_iter<T: IntoIterator<Item = (PathBuf, Access)>>(rules: T) -> Self {
        Self { paths: rules.into_iter().collect(), git_paths: Vec::new() }
    }
}

impl Rules {
    pub(super) fn from_policy(policy: &CommandPolicy, purpose: Purpose, home: Option<&Path>) -> Self {
        let mut rules = Self::default();
        let own_git_directory = list_checkouts(&policy.common_directory).find(|(path, _)| *path == policy.worktree);
        for (checkout, git_directory) in list_checkouts(&policy.common_directory) {
            if own_git_directory.as_ref().is_some_and(|(_, own)| *own == git_directory) {
                continue;
            }
            if !home.is_some_and(|home| home.starts_with(&checkout)) {
                rules.add_rule(&checkout, Access::ReadOnly);
            }
            rules.git_paths.extend(CHECKOUT_GIT_FILES.map(|name| git_directory.join(name)));
        }
        rules.git_paths.push(policy.common_directory.join("hooks"));
        rules.git_paths = rules.git_paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        for path in &policy.read_only_paths {
            rules.add_rule(path, Access::ReadOnly);
        }
        for path in &policy.source_paths {
            let is_denied = purpose == Purpose::Check && path.is_dir();
            rules.add_rule(path, if is_denied { Access::Denied } else { Access::ReadOnly });
        }
        for path in policy.readable_paths.iter().filter(|path| purpose == Purpose::Check && !path.is_symlink()) {
            rules.add_rule(path, Access::ReadOnly);
        }
        let own_paths = [policy.common_directory.as_path(), policy.worktree.parent().unwrap_or(&policy.worktree)];
        for path in policy.writable_paths.iter().map(PathBuf::as_path).chain(own_paths) {
            rules.add_rule(path, Access::Writable);
        }
        rules
    }

    pub(super) fn add_read_only_scope(&mut self, scope: &ReadOnlyScope) {
        for path in &scope.protected_paths {
            self.add_rule(path, Access::ReadOnly);
        }
        // A protected directory may be as wide as the home directory, or the root.
        let temporary_directory = std::env::temp_dir();
        let system_paths = [Path::new("/dev"), &temporary_directory].into_iter();
        let system_paths = system_paths.filter(|path| !scope.protected_paths.iter().any(|it| it.starts_with(path)));
        for path in scope.cache_paths.iter().map(PathBuf::as_path).chain(system_paths) {
            self.add_rule(path, Access::Writable);
        }
    }

    /// Omits a rule that changes nothing: each one is a mount point, which hard links and renames cannot cross.
    fn add_rule(&mut self, path: &Path, access: Access) {
        if let Ok(path) = path.canonicalize()
            && self.get_access(&path) != access
        {
            self.paths.insert(path, access);
        }
    }

    pub(super) fn get_access(&self, canonical_path: &Path) -> Access {
        canonical_path.ancestors().find_map(|path| self.paths.get(path).copied()).unwrap_or(Access::Writable)
    }

    pub fn allows_write(&self, canonical_path: &Path) -> bool {
        self.get_access(canonical_path) == Access::Writable
    }

    /// Whether some path strictly below `directory` has a rule.
    pub(super) fn has_rule_below(&self, directory: &Path) -> bool {
        self.paths.keys().any(|path| path != directory && path.starts_with(directory))
    }
}

/// Each working tree of a repository, with its own Git directory. It is read from disk, as it is needed per command.
fn list_checkouts(common_directory: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let primary = common_directory.parent().filter(|_| common_directory.ends_with(".git"));
    let linked = list_directory(&common_directory.join("worktrees")).into_iter().filter_map(|git_directory| {
        let git_file = git_directory.join(std::fs::read_to_string(git_directory.join("gitdir")).ok()?.trim_end());
        Some((git_file.parent()?.canonicalize().ok()?, git_directory))
    });
    primary.map(|path| (path.into(), common_directory.into())).into_iter().chain(linked)
}
