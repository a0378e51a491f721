//! Puts a world inside Herdr: the real program when `herdr` is on PATH, and otherwise a stand-in.

mod pane;
mod stand_in;

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
pub use stand_in::{Fault, StandIn};

use super::{Value, WAIT_TIMEOUT, World, json, until, until_some};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Real,
    /// The stand-in as Herdr 0.8, which replays old events.
    Replaying,
    /// The stand-in as Herdr 0.9, which replays nothing and cuts off slow readers.
    Lossy,
}

static REAL_VERSION: LazyLock<Option<String>> = LazyLock::new(|| {
    let output = Command::new("herdr").arg("--version").output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().into())
});

impl Kind {
    /// The real program if there is one, and otherwise this form of the stand-in.
    pub fn or_real(self) -> Self {
        if REAL_VERSION.is_some() { Self::Real } else { self }
    }
}

/// How to run a program as the server would.
#[derive(Clone)]
struct Surroundings {
    env: Vec<(String, OsString)>,
    home: PathBuf,
    socket: PathBuf,
}

impl Surroundings {
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.home).env_clear().envs(self.env.iter().cloned()).env("SHELL", "/bin/sh");
        command
    }
}

pub struct Herdr {
    /// The pane, holding a shell, that whatever the world starts believes itself to be in.
    pub parent: String,
    surroundings: Surroundings,
    real: Option<Child>,
    stand_in: Option<StandIn>,
}

impl Herdr {
    pub fn around(world: &mut World) -> Self {
        Self::of_kind(world, Kind::Replaying.or_real())
    }

    pub fn of_kind(world: &mut World, kind: Kind) -> Self {
        let used = match kind {
            Kind::Real => format!("the real {}", REAL_VERSION.as_deref().unwrap_or_default()),
            Kind::Replaying => "a stand-in for Herdr 0.8".into(),
            Kind::Lossy => "a stand-in for Herdr 0.9".into(),
        };
        // The test runner hides `eprintln!` unless a test fails.
        let line = format!("{} uses {used}\n", std::thread::current().name().unwrap_or_default());
        std::io::stderr().write_all(line.as_bytes()).unwrap();
        let config = "onboarding = false\n[update]\nversion_check = false\nmanifest_check = false\n";
        let socket = world.write(".config/herdr/config.toml", config).with_file_name("herdr.sock");
        let surroundings = Surroundings { env: world.env.clone(), home: world.home.clone(), socket };
        let stand_in = (kind != Kind::Real).then(|| StandIn::new(kind, surroundings.clone()));
        let mut herdr = Self { parent: String::new(), surroundings, real: None, stand_in };
        herdr.start();
        let first = herdr.call("workspace.create", json!({ "cwd": world.repo }))["root_pane"].take();
        let id = |key: &str| first[key].as_str().unwrap();
        herdr.parent = id("pane_id").into();
        world.sandbox.env.extend([
            ("HERDR_ENV".into(), "1".into()),
            ("HERDR_SOCKET_PATH".into(), herdr.surroundings.socket.clone().into()),
            ("HERDR_PANE_ID".into(), id("pane_id").into()),
            ("HERDR_TAB_ID".into(), id("tab_id").into()),
            ("HERDR_WORKSPACE_ID".into(), id("workspace_id").into()),
        ]);
        herdr
    }

    /// Starts the server. After [`Self::stop`], its panes come back with their IDs and new terminals.
    pub fn start(&mut self) {
        match &self.stand_in {
            Some(stand_in) => stand_in.start(),
            None => {
                let mut server = self.surroundings.command("herdr");
                server.arg("server").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
                self.real = Some(server.spawn().unwrap());
            }
        }
        until("Herdr answering", || self.try_call("ping", json!({})).is_ok());
    }

    pub fn stop(&mut self) {
        self.stand_in.iter().for_each(StandIn::stop);
        if let Some(mut server) = self.real.take() {
            let _ = self.try_call("server.stop", json!({}));
            until("Herdr stopping", || server.try_wait().unwrap().is_some());
        }
    }

    /// While it hangs, it takes connections and answers nothing.
    pub fn hang(&self, is_hung: bool) {
        self.stand_in.iter().for_each(|stand_in| stand_in.fault("*", is_hung.then_some(Fault::Hang)));
        if let Some(server) = &self.real {
            let signal = if is_hung { Signal::SIGSTOP } else { Signal::SIGCONT };
            kill(Pid::from_raw(server.id() as i32), signal).unwrap();
        }
    }

    #[track_caller]
    pub fn stand_in(&self) -> &StandIn {
        self.stand_in.as_ref().expect("this test needs the stand-in")
    }

    /// Has Pi tell Herdr its session, which a restarted Herdr then reopens.
    pub fn integrate(&self, world: &World) {
        if self.stand_in.is_some() {
            world.write(".pi/agent/extensions/herdr.ts", stand_in::INTEGRATION);
        } else {
            world.run("herdr", &["integration", "install", "pi"]).unwrap();
        }
    }

    pub fn try_call(&self, method: &str, params: Value) -> anyhow::Result<Value> {
        let request = format!("{}\n", json!({ "id": "test", "method": method, "params": params }));
        let mut stream = UnixStream::connect(&self.surroundings.socket)?;
        stream.write_all(request.as_bytes())?;
        stream.set_read_timeout(Some(*WAIT_TIMEOUT))?;
        let mut line = String::new();
        BufReader::new(stream).read_line(&mut line)?;
        let mut answer: Value = serde_json::from_str(&line)?;
        anyhow::ensure!(answer["error"].is_null(), "{method}: {answer}");
        Ok(answer["result"].take())
    }

    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap()
    }

    pub fn panes(&self) -> Vec<Value> {
        self.call("pane.list", json!({}))["panes"].as_array().unwrap().clone()
    }

    /// What Herdr knows of a pane, or null.
    pub fn pane(&self, pane: &str) -> Value {
        self.panes().into_iter().find(|it| it["pane_id"] == pane).unwrap_or_default()
    }

    #[track_caller]
    pub fn focused(&self) -> String {
        let pane = until_some("a focused pane", || self.panes().into_iter().find(|it| it["focused"] == true));
        pane["pane_id"].as_str().unwrap().into()
    }

    /// Opens a tab of the user's own, and gives its pane's ID.
    #[track_caller]
    pub fn open(&self, command: &[&str]) -> String {
        let root = json!({ "type": "pane", "cwd": self.surroundings.home.join("repo"), "command": command });
        let workspace = &self.panes()[0]["workspace_id"];
        let made = self.call("layout.apply", json!({ "workspace_id": workspace, "focus": false, "root": root }));
        made["layout"]["root"]["pane_id"].as_str().unwrap().into()
    }

    pub fn screen(&self, pane: &str) -> String {
        let read = self.try_call("pane.read", json!({ "pane_id": pane, "source": "recent_unwrapped" }));
        read.unwrap_or_default()["read"]["text"].as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub fn shows(&self, pane: &str, words: &str) {
        until(&format!("{words:?} in {pane}"), || self.screen(pane).contains(words));
    }

    #[track_caller]
    pub fn type_in(&self, pane: &str, keys: &str) {
        self.call("pane.send_text", json!({ "pane_id": pane, "text": keys }));
    }
}

impl Drop for Herdr {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.hang(false);
            let listed = self.try_call("pane.list", json!({})).unwrap_or_default();
            for pane in listed["panes"].as_array().into_iter().flatten() {
                let screen = self.screen(pane["pane_id"].as_str().unwrap_or_default());
                eprintln!("--- {pane}\n{}", kelpie_agents::text::tail(screen.trim(), 1200));
            }
        }
        self.stand_in.iter().for_each(StandIn::stop);
        if let Some(server) = &mut self.real {
            let _ = server.kill();
            let _ = server.wait();
        }
    }
}
