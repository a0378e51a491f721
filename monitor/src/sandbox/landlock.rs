//! Landlock, for systems that forbid user namespaces.
//!
//! It has only rules that allow. To deny one directory, each other entry of each of its ancestors is allowed.
//! An entry that is created in such an ancestor later has no rule, and becomes usable with the next command.

use std::collections::BTreeSet;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Result, ensure};
use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    path_beneath_rules,
};

use super::{Access, Rules};
use crate::files::list_directory;

/// The directories that programs create in the home directory on their first run. `sh` stands for any program.
const HOME_DIRECTORIES: [(&str, &[&str]); 12] = [
    ("sh", &[".cache", ".config", ".local/share", ".local/state"]),
    ("bun", &[".bun"]),
    ("bundle", &[".bundle"]),
    ("cargo", &[".cargo"]),
    ("dotnet", &[".dotnet", ".nuget"]),
    ("gem", &[".gem"]),
    ("go", &["go"]),
    ("java", &[".gradle", ".m2"]),
    ("npm", &[".npm"]),
    ("pnpm", &[".local/state/pnpm"]),
    ("rustup", &[".rustup"]),
    ("yarn", &[".yarn"]),
];
/// Each run of a check can make one more level of new directories usable.
const MAX_CHECK_RUNS: usize = 3;

fn get_allowed_rights(access: Access) -> BitFlags<AccessFs> {
    match access {
        Access::Writable => AccessFs::from_write(ABI::V3) | AccessFs::ReadFile,
        Access::ReadOnly => AccessFs::ReadFile.into(),
        Access::Denied => BitFlags::empty(),
    }
}

/// Adds the rules for `path` and everything below it. `granted` is what the rules of its ancestors allow.
fn collect_grants(
    path: &Path,
    rules: &Rules,
    granted: BitFlags<AccessFs>,
    grants: &mut Vec<(PathBuf, BitFlags<AccessFs>)>,
) {
    let own_rights = get_allowed_rights(rules.get_access(path));
    let rules_below = rules.paths.iter().filter(|(below, _)| below.starts_with(path));
    let rights = rules_below.fold(own_rights, |rights, (_, access)| rights & get_allowed_rights(*access));
    // Otherwise no program could ever create its directory. It also permits empty ones in the checkout.
    let rights = rights | (own_rights & AccessFs::MakeDir);
    if !granted.contains(rights) {
        grants.push((path.into(), rights));
    }
    if rules.has_rule_below(path) {
        for entry in list_directory(path).into_iter().filter(|entry| !entry.is_symlink()) {
            collect_grants(&entry, rules, granted | rights, grants);
        }
    }
}

/// Calls `spawn` on a restricted thread. The rest of this process stays unrestricted.
pub(super) fn run_restricted<T: Send>(rules: &Rules, spawn: impl FnOnce() -> std::io::Result<T> + Send) -> Result<T> {
    let restrict_and_spawn = || {
        let mut grants = Vec::new();
        collect_grants(Path::new("/"), rules, BitFlags::empty(), &mut grants);
        // Without `Refer`, Landlock forbids every rename between directories, which Git needs.
        let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let ruleset = required.handle_access(AccessFs::Refer)?.set_compatibility(CompatLevel::BestEffort);
        let mut ruleset = ruleset.handle_access(get_allowed_rights(Access::Writable))?.create()?;
        for (path, rights) in grants {
            ruleset = ruleset.add_rules(path_beneath_rules([path], rights))?;
        }
        ensure!(ruleset.restrict_self()?.ruleset != RulesetStatus::NotEnforced, "the kernel does not enforce Landlock");
        Ok(spawn()?)
    };
    std::thread::scope(|scope| scope.spawn(restrict_and_spawn).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn create_home_directories(rules: &Rules) {
    let Some(home) = std::env::home_dir().and_then(|home| home.canonicalize().ok()) else { return };
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let is_installed = |program| std::env::split_paths(&search_path).any(|directory| directory.join(program).exists());
    for (program, directories) in HOME_DIRECTORIES {
        for path in directories.iter().map(|directory| home.join(directory)) {
            if !path.exists() && rules.allows_write(&path) && is_installed(program) {
                // A read-only home directory is no error here: the program reports it, if it matters.
                let _ = std::fs::create_dir_all(path);
            }
        }
    }
}

/// The subdirectories of those directories in the user's home whose new entries have no rule.
fn list_home_subdirectories(rules: &Rules) -> BTreeSet<PathBuf> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
    let ancestors: BTreeSet<&Path> = rules.paths.keys().flat_map(|path| path.ancestors().skip(1)).collect();
    let ancestors = ancestors.into_iter().filter(|path| path.starts_with(&home));
    ancestors.flat_map(list_directory).filter(|path| path.is_dir()).collect()
}

pub(super) fn run_command(mut command: Command, rules: &Rules) -> Result<ExitStatus> {
    create_home_directories(rules);
    if std::env::temp_dir().canonicalize().is_ok_and(|path| rules.has_rule_below(&path)) {
        let temporary_directory = std::env::temp_dir().join(format!("kelpie-commands-{}", nix::unistd::geteuid()));
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&temporary_directory)?;
        let owner = temporary_directory.symlink_metadata()?.uid();
        ensure!(owner == nix::unistd::geteuid().as_raw(), "another user owns {}", temporary_directory.display());
        command.env("TMPDIR", temporary_directory);
    }
    let is_check = rules.paths.values().any(|access| *access == Access::Denied);
    for run_number in 1.. {
        let known_directories = list_home_subdirectories(rules);
        let status = run_restricted(rules, || command.status())?;
        let mut new_directories = if status.success() { BTreeSet::new() } else { list_home_subdirectories(rules) };
        new_directories.retain(|path| !known_directories.contains(path) && contains_no_file(path));
        for path in &new_directories {
            eprintln!("kelpie: the new directory {} is writable from the next command on", path.display());
        }
        if new_directories.is_empty() || !is_check || run_number == MAX_CHECK_RUNS {
            return Ok(status);
        }
    }
    unreachable!("the loop returns at MAX_CHECK_RUNS")
}

fn contains_no_file(directory: &Path) -> bool {
    walkdir::WalkDir::new(directory).into_iter().flatten().all(|entry| entry.file_type().is_dir())
}
