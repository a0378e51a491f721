//! Gives each worktree a range of TCP ports that no other worktree has.
#![expect(clippy::disallowed_methods, reason = "it removes only a link")]

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Result, bail};

use super::StateDirectory;

const RANGE_LENGTH: u16 = 10;
/// Above the ports of common servers, and below the ephemeral ones of Linux and macOS.
const PORTS: std::ops::Range<u16> = 20_000..32_000;

static ALLOCATION_LOCK: Mutex<()> = Mutex::new(());

/// Returns the first port. A reservation is a link to its owner in `directory`, and ends when the owner is deleted.
pub fn reserve_ports(directory: &Path, owner: &StateDirectory) -> Result<u16> {
    let _guard = ALLOCATION_LOCK.lock().unwrap_or_else(|error| error.into_inner());
    std::fs::create_dir_all(directory)?;
    for first_port in PORTS.step_by(RANGE_LENGTH.into()) {
        let link = directory.join(first_port.to_string());
        if link.read_link().is_ok_and(|target| target == owner.path()) {
            return Ok(first_port);
        }
        let is_in_use = |port| {
            TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err_and(|it| it.kind() == std::io::ErrorKind::AddrInUse)
        };
        if !link.exists() && !(first_port..first_port + RANGE_LENGTH).any(is_in_use) {
            crate::files::remove_tree(&link)?;
            std::os::unix::fs::symlink(owner.path(), link)?;
            return Ok(first_port);
        }
    }
    bail!("every port from {} to {} is reserved or in use. Run `kelpie clean`", PORTS.start, PORTS.end)
}
