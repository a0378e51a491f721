//! A program in a pseudo-terminal: what a user would see, and what they can press.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};

use super::{Step, World, json, script, until, until_some};

pub const ENTER: &str = "\r";
/// As the Kitty protocol writes it: a bare escape byte would join the next key to make an Alt chord.
pub const ESC: &str = "\x1b[27u";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const PAGE_UP: &str = "\x1b[5~";
pub const PAGE_DOWN: &str = "\x1b[6~";

struct Output {
    parser: vt100::Parser,
    bytes: Vec<u8>,
    shown: usize,
}

impl Output {
    /// Holds back a synchronized update until it is whole, as terminals do: half a frame proves nothing absent.
    fn take(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let new = &self.bytes[self.shown..];
        let last = |mark: &[u8]| new.windows(mark.len()).rposition(|window| window == mark);
        let (begun, ended) = (last(b"\x1b[?2026h"), last(b"\x1b[?2026l"));
        let whole = begun.filter(|_| begun > ended).unwrap_or(new.len());
        self.parser.process(&new[..whole]);
        self.shown += whole;
    }
}

pub struct Terminal {
    pub process: Child,
    master: File,
    output: Arc<Mutex<Output>>,
    reader: JoinHandle<()>,
}

fn window(columns: u16, rows: u16) -> Winsize {
    Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 }
}

fn cells(count: u16) -> NonZeroU16 {
    count.try_into().unwrap()
}

impl Terminal {
    pub fn start(mut command: Command, columns: u16, rows: u16) -> Self {
        let pty = openpty(&window(columns, rows), None).unwrap();
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let slave = || pty.slave.try_clone().unwrap();
        command.stdin(slave()).stdout(slave()).stderr(slave());
        // SAFETY: both calls are async-signal-safe.
        unsafe {
            command.pre_exec(|| {
                nix::unistd::setsid()?;
                Ok(nix::errno::Errno::result(libc::ioctl(0, libc::TIOCSCTTY as _, 0)).map(drop)?)
            });
        }
        let (process, master) = (command.spawn().unwrap(), File::from(pty.master));
        let output = Output { parser: vt100::Parser::new(cells(rows), cells(columns), 0), bytes: Vec::new(), shown: 0 };
        let output = Arc::new(Mutex::new(output));
        let (mut source, sink) = (master.try_clone().unwrap(), Arc::clone(&output));
        let reader = std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = source.read(&mut buffer) {
                sink.lock().unwrap().take(&buffer[..count]);
            }
        });
        Self { process, master, output, reader }
    }

    /// An interactive Pi, once it takes input. Its `tuiMode` setting chooses fullscreen or regular.
    #[track_caller]
    pub fn pi(world: &World, args: &[&str], columns: u16, rows: u16) -> Self {
        let beacon = r#"export default (pi) => {
            pi.on("resources_discover", (_, ctx) => void setTimeout(() => ctx.ui.setTitle("Pi is ready")));
            pi.on("agent_start", (_, ctx) => ctx.ui.setTitle("Pi is busy"));
            pi.on("agent_settled", (_, ctx) => ctx.ui.setTitle("Pi is ready"));
        };"#;
        world.configure(json!({ "lastChangelogVersion": "1.12.0" })).unwrap();
        let mut command = world.command("pi");
        command.arg("--extension").arg(world.write("beacon.js", beacon)).args(args);
        let terminal = Self::start(command, columns, rows);
        terminal.rests();
        terminal
    }

    /// Waits until Pi takes a prompt or a command, which is a moment after "Working" has left the screen.
    #[track_caller]
    pub fn rests(&self) {
        until("Pi at rest", || {
            let written = self.written();
            written.rfind("Pi is ready") > written.rfind("Pi is busy")
        });
    }

    pub fn press(&self, keys: &str) {
        (&self.master).write_all(keys.as_bytes()).unwrap();
    }

    /// Pastes a line, which opens no completions, and presses Enter.
    pub fn submit(&self, line: &str) {
        self.press(&format!("\x1b[200~{line}\x1b[201~{ENTER}"));
    }

    /// Submits a prompt that has the model play `steps`.
    pub fn play(&self, steps: impl IntoIterator<Item = Step>) {
        self.submit(&script(steps));
    }

    /// A left click on the first cell of `text`, once it is on view.
    #[track_caller]
    pub fn click(&self, text: &str) {
        let (x, y) = self.find(text);
        self.press(&format!("\x1b[<0;{0};{1}M\x1b[<0;{0};{1}m", x + 1, y + 1));
    }

    /// Turns the wheel over `text`. Negative is up.
    #[track_caller]
    pub fn wheel(&self, text: &str, notches: isize) {
        let ((x, y), button) = (self.find(text), if notches < 0 { 64 } else { 65 });
        self.press(&format!("\x1b[<{button};{};{}M", x + 1, y + 1).repeat(notches.unsigned_abs()));
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.output.lock().unwrap().parser.screen_mut().set_size(cells(rows), cells(columns));
        // SAFETY: the request reads one `Winsize`, which outlives the call.
        assert_eq!(unsafe { libc::ioctl(self.master.as_raw_fd(), libc::TIOCSWINSZ, &window(columns, rows)) }, 0);
    }

    pub fn screen(&self) -> vt100::Screen {
        self.output.lock().unwrap().parser.screen().clone()
    }

    /// What is on view, a line for each row.
    pub fn text(&self) -> String {
        let screen = self.screen();
        screen.rows(0, screen.size().1.get()).map(|row| format!("{}\n", row.trim_end())).collect()
    }

    /// Everything that the program has written, escape sequences included.
    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap().bytes).into()
    }

    pub fn bytes_written(&self) -> usize {
        self.output.lock().unwrap().bytes.len()
    }

    /// What is on view, once it satisfies `condition`.
    #[track_caller]
    pub fn when(&self, what: &str, condition: impl Fn(&str) -> bool) -> String {
        until_some(what, || {
            let (has_ended, text) = (self.reader.is_finished(), self.text());
            let is_met = condition(&text);
            assert!(is_met || !has_ended, "the program ended before: {what}");
            is_met.then_some(text)
        })
    }

    #[track_caller]
    pub fn sees(&self, part: &str) -> String {
        self.when(&format!("{part:?} on view"), |text| text.contains(part))
    }

    #[track_caller]
    pub fn sees_no(&self, part: &str) -> String {
        self.when(&format!("{part:?} leaving"), |text| !text.contains(part))
    }

    /// The column and row where `part` last starts, once it is on view.
    #[track_caller]
    pub fn find(&self, part: &str) -> (u16, u16) {
        until_some(&format!("{part:?} on view"), || {
            let screen = self.screen();
            let (rows, columns) = (screen.size().0.get(), screen.size().1.get());
            let from = |x, y| screen.contents_between(y, x, y, columns);
            let y = (0..rows).rfind(|y| from(0, *y).contains(part))?;
            Some(((0..columns).rfind(|x| from(*x, y).contains(part))?, y))
        })
    }

    /// Waits for the program to end, and for the last of its output.
    #[track_caller]
    pub fn exit(&mut self) -> ExitStatus {
        until("the terminal closing", || self.reader.is_finished());
        self.process.wait().unwrap()
    }

    /// Whether it is as a shell expects it: cooked, echoing, on the main screen, with a cursor and no mouse.
    pub fn is_restored(&self) -> bool {
        let (screen, flags) = (self.screen(), tcgetattr(&self.master).unwrap().local_flags);
        flags.contains(LocalFlags::ICANON | LocalFlags::ECHO)
            && !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the terminal\n{}", self.text());
        }
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
