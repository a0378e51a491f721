//! The command line's connection to the daemon.
#![expect(clippy::disallowed_methods, reason = "this runs in the command line, which has no actors")]

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;

use crate::extension::{self, PROTOCOL};
use crate::paths::Paths;
use crate::protocol::{Envelope, Push, Request};

/// Removing a very large worktree is the slowest thing that a command waits for.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Client(BufReader<UnixStream>);

impl Client {
    /// Nothing if no daemon is running, or an old one has just made way.
    pub fn running(paths: &Paths) -> Result<Option<Self>> {
        let Ok(stream) = UnixStream::connect(paths.socket()) else { return Ok(None) };
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        let mut client = Self(BufReader::new(stream));
        let greeted = client.exchange::<()>(Request::Hello { protocol: PROTOCOL.clone() })?;
        let _ = client.0.get_ref().set_read_timeout(Some(PATIENCE));
        Ok(greeted.map(|()| client))
    }

    /// Starts the daemon if need be.
    pub fn connect(paths: &Paths) -> Result<Self> {
        for _ in 0..5 {
            if let Some(client) = Self::running(paths)? {
                return Ok(client);
            }
            start_daemon(paths)?;
        }
        bail!("the daemon does not stay up; see {}", paths.log().display())
    }

    pub fn request<T: DeserializeOwned>(&mut self, request: Request) -> Result<T> {
        self.exchange(request)?.context("the daemon went away before it answered; `kelpie ls` shows what was done")
    }

    /// Nothing if the daemon hung up.
    pub fn exchange<T: DeserializeOwned>(&mut self, request: Request) -> Result<Option<T>> {
        let (sent, mut line) = (serde_json::to_string(&Envelope { id: Some(1), request })? + "\n", String::new());
        match self.0.get_mut().write_all(sent.as_bytes()).and_then(|()| self.0.read_line(&mut line)) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {
                bail!("the daemon does not answer")
            }
            Ok(0) | Err(_) => return Ok(None),
            Ok(_) => {}
        }
        match serde_json::from_str(&line)? {
            Push::Reply { value, .. } => Ok(Some(serde_json::from_value(value)?)),
            Push::Refusal { reason, .. } => bail!(reason),
            other => bail!("the daemon sent {other:?}"),
        }
    }
}

/// The daemon gets only what it needs to find Git and its own files, so that it holds no secrets and no marks.
fn start_daemon(paths: &Paths) -> Result<()> {
    let installed = extension::installed(paths).map(|binary| binary.path).filter(|path| path.exists());
    let kept = std::env::vars_os().filter(|(name, _)| ["HOME", "PATH", "TZ"].iter().any(|kept| name == kept));
    let mut daemon = Command::new(installed.map_or_else(std::env::current_exe, Ok)?)
        .arg("--home")
        .arg(&paths.home)
        .arg("serve")
        .env_clear()
        .envs(kept)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut complaint = String::new();
    daemon.stderr.take().context("no pipe")?.read_to_string(&mut complaint)?;
    std::thread::spawn(move || daemon.wait());
    ensure!(complaint.is_empty(), "{}", complaint.trim().trim_start_matches("kelpie: "));
    Ok(())
}
