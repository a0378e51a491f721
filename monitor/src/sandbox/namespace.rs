//! A private mount namespace, in which exactly the protected directories are read-only or hidden.

use std::fs::{self, File, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use nix::NixPath;
use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;
use nix::libc;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;

use super::{Access, Rules};
use crate::files::list_directory;

const NONE: Option<&str> = None;

/// What stands in for the entries of denied directories. Any use of one updates its access time.
pub(super) struct Placeholders(Vec<PathBuf>);

impl Placeholders {
    fn reset_access_times(&self) -> Result<()> {
        let (epoch, flags) = (TimeSpec::new(0, 0), UtimensatFlags::NoFollowSymlink);
        Ok(self.0.iter().try_for_each(|path| utimensat(AT_FDCWD, path, &epoch, &epoch, flags))?)
    }

    fn list_accessed(&self) -> Vec<&PathBuf> {
        self.0.iter().filter(|path| path.symlink_metadata().is_ok_and(|it| it.atime() != 0)).collect()
    }
}

pub(super) fn run_command(mut command: Command, rules: &Rules) -> Result<ExitStatus> {
    let placeholders = enter_namespace(rules).context("cannot create a mount namespace")?;
    if placeholders.0.is_empty() {
        return Err(command.exec().into());
    }
    let mut run = || placeholders.reset_access_times().and_then(|()| Ok(command.status()?));
    let mut status = run()?;
    // A copied build cache looks at the user's files once, finds them missing, and is rebuilt.
    if !placeholders.list_accessed().is_empty() {
        eprintln!("kelpie: the command accessed the user's checkout, and runs once more");
        status = run()?;
    }
    for path in placeholders.list_accessed() {
        eprintln!("kelpie: {}: Permission denied", path.display());
    }
    Ok(status)
}

pub(super) fn enter_namespace(rules: &Rules) -> Result<Placeholders> {
    let working_directory = std::env::current_dir()?;
    // Only a process without CAP_SYS_ADMIN needs a user namespace, in which `sudo` does not work.
    if unshare(CloneFlags::CLONE_NEWNS).is_err() {
        let (user_id, group_id) = (nix::unistd::geteuid(), nix::unistd::getegid());
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user_id} {user_id} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group_id} {group_id} 1"))?;
    }
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    // Everything is opened first, because a mount hides what is below it.
    let mut mounts = Vec::new();
    for (path, &access) in &rules.paths {
        if let Ok(source) = OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(path) {
            let entries = if access == Access::Denied { list_hidden_entries(path, rules) } else { Vec::new() };
            mounts.push((path, access, source, entries));
        }
    }
    let mut placeholders = Vec::new();
    for (path, access, source, entries) in mounts {
        let result = match access {
            Access::Denied => hide_directory(path, entries, rules).map(|paths| placeholders.extend(paths)),
            _ => bind_path(&source, path, access),
        };
        // Another worker's worktree can be removed at any moment.
        if path.exists() {
            result.with_context(|| format!("cannot mount {}", path.display()))?;
        }
    }
    for path in &rules.git_paths {
        // Git replaces these files by renaming, so one may be gone by now.
        let _ = File::open(path).map_err(Into::into).and_then(|source| bind_path(&source, path, Access::ReadOnly));
    }
    std::env::set_current_dir(working_directory)?;
    Ok(Placeholders(placeholders))
}

/// The entries of `directory`, and those of each subdirectory that leads to a rule, with whether each is a directory.
fn list_hidden_entries(directory: &Path, rules: &Rules) -> Vec<(PathBuf, bool)> {
    let mut entries = Vec::new();
    for path in list_directory(directory) {
        entries.push((path.clone(), path.is_dir()));
        if rules.has_rule_below(&path) && !rules.paths.contains_key(&path) {
            entries.extend(list_hidden_entries(&path, rules));
        }
    }
    entries
}

/// Covers `directory` with mount points for the entries that have rules, and placeholders for the others.
fn hide_directory(directory: &Path, entries: Vec<(PathBuf, bool)>, rules: &Rules) -> Result<Vec<PathBuf>> {
    mount(Some("tmpfs"), directory, Some("tmpfs"), MsFlags::MS_STRICTATIME, Some("mode=555"))?;
    let mut placeholders = vec![directory.to_owned()];
    for (path, is_directory) in entries {
        if !rules.paths.contains_key(&path) && !rules.has_rule_below(&path) {
            std::os::unix::fs::symlink("/dev/null/denied", &path)?;
            placeholders.push(path);
        } else if is_directory {
            fs::create_dir(path)?;
        } else {
            File::create(path)?;
        }
    }
    Ok(placeholders)
}

fn bind_path(source: &File, target: &Path, access: Access) -> Result<()> {
    let source = format!("/proc/self/fd/{}", source.as_raw_fd());
    mount(Some(source.as_str()), target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
    let (attr_set, attr_clr, flags) = match access {
        Access::Writable => (0, libc::MOUNT_ATTR_RDONLY, 0),
        _ => (libc::MOUNT_ATTR_RDONLY, 0, libc::AT_RECURSIVE),
    };
    let attributes = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
    // Unlike a remount, this covers nested mounts, and keeps the flags that a user namespace has locked.
    let result = target.with_nix_path(|target| {
        let size = size_of_val(&attributes);
        // SAFETY: `target` is NUL-terminated, and both pointers outlive the call.
        unsafe { libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, target.as_ptr(), flags, &attributes, size) }
    })?;
    Errno::result(result)?;
    Ok(())
}
