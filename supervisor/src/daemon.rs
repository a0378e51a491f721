//! `kelpie serve`: one daemon per state folder.

use std::fs::{File, OpenOptions};
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::actors::Hub;
use crate::ledger::Ledger;
use crate::paths::Paths;

/// Each session holds a socket, and macOS allows only 256 files by default.
const OPEN_FILES: u64 = 10_240;
const SOCKET_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The lock, or nothing if another daemon is serving. One that is starting or leaving is waited for.
fn take_lock(paths: &Paths) -> Result<Option<File>> {
    let lock = OpenOptions::new().create(true).append(true).open(paths.lock())?;
    let start = Instant::now();
    while lock.try_lock().is_err() {
        if std::os::unix::net::UnixStream::connect(paths.socket()).is_ok() {
            return Ok(None);
        }
        // The bridge listens for a complaint for five seconds.
        if start.elapsed() > Duration::from_secs(4) {
            bail!("another daemon holds {} but does not listen", paths.lock().display());
        }
        std::thread::sleep(Duration::from_millis(3));
    }
    Ok(Some(lock))
}

pub fn serve(paths: Paths) -> Result<()> {
    paths.create()?;
    let Some(_lock) = take_lock(&paths)? else { return Ok(()) };
    // Herdr and terminals signal whole sessions. This fails, harmlessly, for a process that leads one already.
    let _ = nix::unistd::setsid();
    std::env::set_current_dir("/")?;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(OPEN_FILES)), hard);
    }
    crate::log::start(paths.log()).context("cannot open the log")?;
    // An error means that it has been set already.
    let _ = tempfile::env::override_temp_dir(&paths.get_temporary_directory());
    kelpie_monitor::process::set_record_directory(paths.get_group_directory());
    let ledger = Ledger::open(&paths.ledger())?;
    let served = actix::System::new().block_on(listen(paths.clone(), ledger));
    let _ = std::fs::remove_file(paths.socket());
    served
}

fn bind_socket(paths: &Paths) -> Result<UnixListener> {
    paths.create()?;
    let _ = std::fs::remove_file(paths.socket());
    UnixListener::bind(paths.socket()).with_context(|| format!("cannot listen on {}", paths.socket().display()))
}

async fn listen(paths: Paths, ledger: Ledger) -> Result<()> {
    let mut listener = bind_socket(&paths)?;
    let mut socket_check = tokio::time::interval(SOCKET_CHECK_INTERVAL);
    let mut terminate = signal(SignalKind::terminate())?;
    let (hub, _root) = Hub::start(paths, ledger)?;
    // Whoever started us reads stderr: words on it mean failure, and its end means that we are ready.
    if !std::io::stderr().is_terminal() {
        nix::unistd::dup2_stderr(File::create("/dev/null")?)?;
    }
    tracing::info!("serving, version {}", env!("CARGO_PKG_VERSION"));
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(actix::spawn(crate::connection::serve(stream, Arc::clone(&hub)))),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            },
            // A cleaner of temporary files may remove the socket. Without the lock file, all state is being removed.
            _ = socket_check.tick() => if !hub.paths.socket().exists() && hub.paths.lock().exists() {
                match bind_socket(&hub.paths) {
                    Ok(new_listener) => listener = new_listener,
                    Err(error) => tracing::warn!("{error:#}"),
                }
            },
            _ = terminate.recv() => break,
            () = hub.exit.cancelled() => break,
        }
    }
    tracing::info!("leaving");
    Ok(())
}
