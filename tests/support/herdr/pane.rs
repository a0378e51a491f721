//! A terminal of the stand-in: a real command in a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};

const ROWS: u16 = 200;
const COLUMNS: u16 = 120;

pub struct Terminal {
    group: Pid,
    keyboard: File,
    screen: Arc<Mutex<vt100::Parser>>,
}

fn is_readable(output: &File, patience: PollTimeout) -> bool {
    poll(&mut [PollFd::new(output.as_fd(), PollFlags::POLLIN)], patience) != Ok(0)
}

/// Shows all that has been written so far. False once nothing more can come.
fn drain(mut output: &File, screen: &mut vt100::Parser) -> bool {
    let mut bytes = [0; 8192];
    while is_readable(output, PollTimeout::ZERO) {
        let Ok(count @ 1..) = output.read(&mut bytes) else { return false };
        screen.process(&bytes[..count]);
    }
    true
}

impl Terminal {
    pub fn run(mut command: Command, on_exit: impl FnOnce() + Send + 'static) -> std::io::Result<Self> {
        let pty = openpty(&Winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        command.stdin(pty.slave.try_clone()?).stdout(pty.slave.try_clone()?).stderr(pty.slave);
        // SAFETY: both calls are async-signal-safe.
        unsafe {
            command.pre_exec(|| {
                setsid()?;
                libc::ioctl(0, libc::TIOCSCTTY as _, 0);
                Ok(())
            });
        }
        let mut child = command.spawn()?;
        let terminal = Self {
            group: Pid::from_raw(child.id() as i32),
            keyboard: pty.master.into(),
            screen: Arc::new(Mutex::new(vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0))),
        };
        let (output, screen) = (terminal.keyboard.try_clone()?, Arc::clone(&terminal.screen));
        std::thread::spawn(move || {
            while is_readable(&output, PollTimeout::NONE) && drain(&output, &mut screen.lock().unwrap()) {}
        });
        std::thread::spawn(move || {
            let _ = child.wait();
            on_exit();
        });
        Ok(terminal)
    }

    pub fn text(&self) -> String {
        let mut screen = self.screen.lock().unwrap();
        drain(&self.keyboard, &mut screen);
        screen.screen().contents()
    }

    pub fn type_in(&self, keys: &str) {
        let _ = (&self.keyboard).write_all(keys.as_bytes());
    }

    /// HUP, TERM and KILL, a quarter of a second apart, until nothing is left.
    pub fn close(self) {
        for signal in [Signal::SIGHUP, Signal::SIGTERM, Signal::SIGKILL] {
            let _ = killpg(self.group, signal);
            for _ in 0..25 {
                if killpg(self.group, None).is_err() {
                    return;
                }
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}
