//! A world for one test: a sandbox with Kelpie installed, and a model that follows directions in its prompts.
//!
//! A prompt or an assignment is a script, made with [`script`]: each step is one answer of the model.
//! Whatever comes after the last step, such as a notice, is answered with "Noted."

pub mod herdr;
mod pi;
pub mod terminal;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, LazyLock, Mutex};
use std::time::{Duration, Instant};

use kelpie::demo::model::Model;
pub use kelpie::demo::model::{Reply, Request};
use kelpie::demo::sandbox::{Sandbox, pinned_path};
use kelpie::ledger::Ledger;
use kelpie_agents::team::{Process, Team, Worker};
use kelpie_monitor::process;
pub use pi::Pi;
pub use serde_json::{Value, json};

pub const KELPIE: &str = env!("CARGO_BIN_EXE_kelpie");
const DIRECTIONS: &str = "DIRECTIONS ";

static WAIT_TIMEOUT: LazyLock<Duration> = LazyLock::new(|| {
    Duration::from_secs(std::env::var("KELPIE_TEST_TIMEOUT").map_or(90, |seconds| seconds.parse().unwrap()))
});
static PATH: LazyLock<OsString> = LazyLock::new(|| pinned_path().unwrap());

/// Waits for a condition to give something.
#[track_caller]
pub fn until_some<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = condition() {
            return found;
        }
        assert!(start.elapsed() < *WAIT_TIMEOUT, "never saw: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    until_some(what, || condition().then_some(()));
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "no {part:?} in:\n{}", text.as_ref());
}

/// One answer of the model.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub enum Step {
    Say(String),
    Calls(Vec<(String, Value)>),
    Cut(String),
    Refuse(u16, String),
    /// Holds the request until [`World::open`] names this gate.
    After(String, Box<Step>),
}

pub fn say(text: &str) -> Step {
    Step::Say(text.into())
}

pub fn call(tool: &str, arguments: Value) -> Step {
    Step::Calls(vec![(tool.into(), arguments)])
}

pub fn bash(command: &str) -> Step {
    call("bash", json!({ "command": command }))
}

/// One message with all the calls of these steps.
pub fn together(steps: impl IntoIterator<Item = Step>) -> Step {
    Step::Calls(steps.into_iter().flat_map(|step| if let Step::Calls(calls) = step { calls } else { vec![] }).collect())
}

pub fn after(gate: &str, step: Step) -> Step {
    Step::After(gate.into(), step.into())
}

/// AgentCreate of a worker that follows `steps`, with further parameters from `more`.
pub fn create(name: &str, steps: impl IntoIterator<Item = Step>, mut more: Value) -> Step {
    more["name"] = name.into();
    more["assignment"] = format!("Job {name}\n{}", script(steps)).into();
    call("AgentCreate", more)
}

/// Directions for the model. They are encoded, so that a test never finds its expected words in them.
pub fn script(steps: impl IntoIterator<Item = Step>) -> String {
    let json = serde_json::to_vec(&steps.into_iter().collect::<Vec<_>>()).unwrap();
    json.iter().fold(DIRECTIONS.into(), |text: String, byte| text + &format!("{byte:02x}"))
}

/// The step that the latest directions give for this request.
fn next_step(request: &Request) -> Step {
    let mut answers = 0;
    for message in request.messages().iter().rev() {
        answers += usize::from(message["role"] == "assistant");
        let text = message["content"].to_string();
        // Notices and reminders may quote an assignment; only a prompt or a message gives directions.
        let quotes = text.contains("[Kelpie notice") || text.contains("Your workers and monitors");
        if let Some((_, hex)) = text.rsplit_once(DIRECTIONS).filter(|_| message["role"] == "user" && !quotes) {
            let bytes =
                hex.as_bytes().chunks(2).map_while(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
            let steps: Vec<Step> = serde_json::from_slice(&bytes.collect::<Vec<_>>()).unwrap_or_default();
            return steps.get(answers).cloned().unwrap_or(say("Noted."));
        }
    }
    say("Noted.")
}

#[derive(Default)]
pub struct Gates(Mutex<HashSet<String>>, Condvar);

impl Gates {
    pub fn pass(&self, gate: &str) {
        let is_shut = |open: &mut HashSet<String>| !open.contains(gate) && !open.contains("*");
        drop(self.1.wait_while(self.0.lock().unwrap(), is_shut));
    }

    fn play(&self, step: Step) -> Reply {
        match step {
            Step::Say(text) => Reply::Text(text),
            Step::Calls(calls) => Reply::Calls(calls),
            Step::Cut(text) => Reply::Cut(text),
            Step::Refuse(status, words) => Reply::Refuse(status, words),
            Step::After(gate, step) => {
                self.pass(&gate);
                self.play(*step)
            }
        }
    }
}

pub struct World {
    pub sandbox: Sandbox,
    gates: Arc<Gates>,
}

impl std::ops::Deref for World {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl World {
    pub fn new() -> Self {
        Self::with_brain(|_, _| None)
    }

    /// `brain` is asked first. Where it gives nothing, the directions are followed.
    pub fn with_brain(brain: impl Fn(&Request, &Gates) -> Option<Reply> + Send + Sync + 'static) -> Self {
        let gates = Arc::new(Gates::default());
        let held = Arc::clone(&gates);
        let model = Model::start(move |request| brain(request, &held).unwrap_or_else(|| held.play(next_step(request))));
        let mut sandbox = Sandbox::new(model.unwrap(), PATH.clone()).unwrap();
        // Node's compiled code is the same for every test, and making it anew would double their time.
        let cache = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("node-cache");
        sandbox.env.push(("NODE_COMPILE_CACHE".into(), cache.into()));
        sandbox.commit("Start", &[("README.md", "start\n")]).unwrap();
        kelpie::extension::write_for(&sandbox.paths, KELPIE.as_ref()).unwrap();
        let retry = json!({ "baseDelayMs": 10, "provider": { "maxRetries": 0 } });
        sandbox.configure(json!({ "packages": [sandbox.paths.extension()], "retry": retry })).unwrap();
        Self { sandbox, gates }
    }

    /// Sets Pi's `kelpie` settings.
    pub fn with(self, kelpie: Value) -> Self {
        self.configure(json!({ "kelpie": kelpie })).unwrap();
        self
    }

    pub fn open(&self, gate: &str) {
        self.gates.0.lock().unwrap().insert(gate.into());
        self.gates.1.notify_all();
    }

    /// Writes a file below the home folder, such as `.pi/agent/extensions/x.ts` or `repo/a.txt`.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub fn pi(&self) -> Pi {
        Pi::start(self, &[])
    }

    /// `pi -p`, giving what it prints.
    #[track_caller]
    pub fn print(&self, prompt: &str) -> String {
        self.run("pi", &["--print", prompt]).unwrap()
    }

    pub fn kelpie(&self, args: &[&str]) -> anyhow::Result<String> {
        self.run(KELPIE, args)
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        self.run("git", args).unwrap()
    }

    pub fn teams(&self) -> Vec<Team> {
        Ledger::read(&self.paths.ledger()).and_then(|ledger| ledger.all()).unwrap_or_default()
    }

    pub fn workers(&self) -> Vec<Arc<Worker>> {
        self.teams().into_iter().flat_map(|team| team.workers).collect()
    }

    /// The record of a worker, once it satisfies `condition`.
    #[track_caller]
    pub fn worker_when(&self, name: &str, condition: impl Fn(&Worker) -> bool) -> Arc<Worker> {
        until_some(&format!("{name} as expected"), || {
            self.workers().into_iter().rfind(|it| it.name == name && condition(it))
        })
    }

    /// The record of a worker, once it is in this state.
    #[track_caller]
    pub fn worker(&self, name: &str, state: &str) -> Arc<Worker> {
        self.worker_when(name, |worker| worker.state() == state)
    }

    /// The requests of sessions that are not workers.
    pub fn parent_requests(&self) -> Vec<Arc<Request>> {
        self.model.requests().into_iter().filter(|request| !request.is_worker()).collect()
    }

    /// The requests of a worker that [`create`] made.
    pub fn requests_of(&self, name: &str) -> Vec<Arc<Request>> {
        let is_its =
            |request: &Request| request.said(&["user"]).iter().any(|said| said.contains(&format!("Job {name}\n")));
        self.model.requests().into_iter().filter(|request| request.is_worker() && is_its(request)).collect()
    }

    /// A worker's `count`th request, once it has been made.
    #[track_caller]
    pub fn request_of(&self, name: &str, count: usize) -> Arc<Request> {
        until_some(&format!("request {count} of {name}"), || self.requests_of(name).get(count - 1).cloned())
    }

    /// All that the parent had been told in its first request that holds `words`.
    #[track_caller]
    pub fn parent_hears(&self, words: &str) -> String {
        let heard = || self.parent_requests().iter().map(|request| request.heard()).find(|heard| heard.contains(words));
        until_some(&format!("the parent hearing {words:?}"), heard)
    }

    /// This world's processes whose command line holds `words`.
    pub fn running(&self, words: &str) -> Vec<Process> {
        let holds = |process: &Process| {
            let line =
                std::process::Command::new("ps").args(["-ww", "-o", "args=", "-p", &process.pid.to_string()]).output();
            String::from_utf8_lossy(&line.unwrap().stdout).contains(words)
        };
        self.processes().into_iter().filter(holds).collect()
    }

    #[track_caller]
    pub fn daemon(&self) -> Process {
        until_some("the daemon", || {
            let socket = std::os::unix::net::UnixStream::connect(self.paths.socket()).ok()?;
            socket.set_nonblocking(true).ok()?;
            let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().ok()?;
            let peer = runtime.block_on(async { tokio::net::UnixStream::from_std(socket)?.peer_cred() }).ok()?;
            process::identify(peer.pid()? as u32)
        })
    }
}

/// SIGKILL, returning when it has died.
pub fn kill(victim: Process) {
    process::kill_if_same(victim);
    until("its death", || !process::is_alive(victim));
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let end = |text: String| kelpie_agents::text::tail(&text, 2500).to_owned();
            eprintln!("--- kelpie ls\n{}", self.kelpie(&["ls", "--all"]).unwrap_or_default());
            eprintln!("--- log\n{}", end(self.kelpie(&["log"]).unwrap_or_default()));
            eprintln!(
                "--- Pi's stderr\n{}",
                end(std::fs::read_to_string(self.home.join("pi.stderr")).unwrap_or_default())
            );
            eprintln!(
                "--- the parent last heard\n{}",
                end(self.parent_requests().last().map(|it| it.heard()).unwrap_or_default())
            );
        }
        self.open("*");
    }
}
