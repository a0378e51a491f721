//! What travels on the socket, one JSON value per line. `extension/wire.ts` is generated from these types.
//!
//! A client says `hello`, and then acts as one of: a session (`facts`, then `attach`), a host (`host`),
//! or a command (`launch`, `departed`, `order`, `retire`).

use std::path::PathBuf;

use kelpie_agents::branch::{Entry, Fact};
use kelpie_agents::profile::{Env, Heritage, Profile};
use kelpie_agents::settle::{Memo, Moment, Note};
use kelpie_agents::team::{Answer, Dialog};
use kelpie_agents::tools::ToolResult;
use kelpie_agents::usage::Usage;
use kelpie_tui::{Frames, Input, KeyNames};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

/// The longest line that the daemon reads, in bytes.
pub const MAX_LINE: usize = 4 << 20;

/// A request that has an `id` gets one reply.
#[derive(Debug, Serialize, Deserialize, TS)]
pub struct Envelope {
    pub id: Option<u32>,
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Request {
    Hello {
        protocol: String,
    },

    /// Before `attach`, the branch so far; after it, what has been appended since.
    Facts(Vec<Fact>),
    Attach(Box<Attach>),
    Profile(Profile),
    Heritage(Box<Heritage>),
    Tool(ToolCall),
    /// A tool call is about to run in a worktree. `written_path` is the file that it would write.
    Preflight {
        written_path: Option<PathBuf>,
    },
    Boundary(Boundary),
    /// The model has begun to write a call of this tool.
    Naming {
        tool: String,
        heritage: Box<Heritage>,
    },
    Acting {
        tool: String,
        arguments: Value,
        usage: Usage,
    },
    /// A worker's shell tool has started a process group.
    Spawned {
        pid: u32,
    },
    Acted {
        tool: String,
    },
    Input(Input),
    Keys(KeyNames),
    Command {
        name: String,
        args: String,
    },
    /// The user's input starts with `@`. The reply is null unless it was meant for a worker.
    Mention {
        key: String,
        text: String,
    },
    Completions {
        prefix: String,
    },
    /// The reply is a line for the user, if work goes on.
    Leaving {
        reason: String,
    },

    Host {
        id: String,
        token: String,
        env: Env,
        workers: Vec<String>,
    },
    Departed {
        worker: String,
        departure: Departure,
    },
    /// An extension's dialog. The reply is null until the user has answered.
    Dialog {
        worker: String,
        key: String,
        text: String,
        dialog: Dialog,
    },
    DialogClosed {
        worker: String,
        key: String,
    },
    Pong {},

    Launch {
        worker: String,
        pane: String,
    },
    /// How a launcher's Pi ended. `pane` is the ID with which the launcher started.
    Ended {
        worker: String,
        pane: String,
        pid: Option<u32>,
        departure: Departure,
    },
    Order {
        worker: String,
        order: Order,
        env: Env,
    },
    StopMonitors {
        team: String,
    },
    /// Exit as soon as nothing is under way. The reply says whether that is now.
    Retire {},
    /// Makes an actor panic, so that tests can watch it being rebuilt. Release builds refuse it.
    Panic {
        actor: String,
        session: String,
    },
}

#[derive(Debug, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Attach {
    pub session: String,
    /// Kelpie gives one to each process that it starts to hold a session.
    pub token: Option<String>,
    pub profile: Profile,
    pub heritage: Heritage,
    pub hosted: bool,
    /// The user has just opened this session, as opposed to a reload or a new connection.
    pub opened: bool,
    /// This bridge has attached before, so the user has seen its warnings.
    #[serde(default)]
    pub warned: bool,
    /// Its last words, if it is idle.
    pub rest: Option<Answer>,
    /// Kelpie's tool names that other packages have taken, each with that package.
    pub taken: Vec<(String, String)>,
}

#[derive(Debug, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Attached {
    /// `tools` are Kelpie's to register. `worker` is the whole active set, for a worker.
    Welcome {
        tools: Vec<String>,
        worker: Option<Vec<String>>,
        /// A folder whose context files apply besides the session's own.
        context: Option<PathBuf>,
        /// A pattern whose group `hit` finds the shell commands to refuse, and the reason.
        forbidden: Option<(String, String)>,
        /// The session's commands are confined, and it sends `preflight` before each tool call.
        needs_preflight: bool,
    },
    Refused {
        reason: String,
        quit: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct ToolCall {
    pub id: String,
    /// The entry ID of the message that made the call.
    pub anchor: Option<String>,
    pub name: String,
    pub arguments: Value,
    /// Milliseconds since the bridge first sent this call.
    pub waited: u32,
    /// The command of this call, as it has passed the checks for `bash`.
    pub approved: Option<String>,
}

impl ToolCall {
    /// Some providers reuse call IDs from one message to the next.
    pub fn key(&self) -> String {
        format!("{}/{}", self.anchor.as_deref().unwrap_or_default(), self.id)
    }
}

/// Without a result, the bridge sends the call again when nudged. Every call is safe to repeat.
#[derive(Debug, Default, Serialize, Deserialize, TS)]
pub struct ToolReply {
    pub result: Option<ToolResult>,
    /// The bridge is to write the conversation here first.
    pub export: Option<PathBuf>,
    /// The bridge is to pass this command through the checks for `bash` first.
    pub approve: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, TS)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Preflight {
    /// Set-up is running. The bridge asks again when nudged.
    Wait,
    /// `variables` are for `kelpie -c`. `note` is appended to the session's first tool result.
    Run {
        variables: Env,
        note: Option<String>,
    },
    Refuse {
        reason: String,
    },
}

#[derive(Debug, Serialize, Deserialize, TS)]
pub struct Boundary {
    pub moment: Moment,
    pub memo: Option<Memo>,
    pub carrying: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, TS)]
pub struct CommandReply {
    pub text: Option<String>,
    /// A question for the user. If they agree, the command is sent again with `--yes`.
    pub confirm: Option<String>,
}

/// Why a worker's session is not there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Departure {
    /// Its connection ended without a word.
    Dropped,
    /// The user ended it.
    Quit,
    /// Its terminal went away.
    HungUp,
    Died(String),
    /// It ended or blocked its host.
    Exited(String),
    /// Another worker did. `has_lost_result`: its own command had ended by then.
    Evicted {
        cause: String,
        has_lost_result: bool,
    },
    Unstartable(String),
    /// It loads other people's extensions, and this host is in another folder.
    Misplaced,
}

#[derive(Debug, Serialize, Deserialize, TS)]
pub struct Launch {
    pub command: Vec<String>,
    pub cwd: PathBuf,
    pub env: Env,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    Send(String),
    Stop,
    /// Lets the worker's team go on with this client's environment, if it has none since a restart.
    Resume,
    Land {
        verify: Option<String>,
    },
    Close {
        discard: bool,
    },
    Clean,
}

/// What a session's extensions and settings are loaded for.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Site {
    pub cwd: PathBuf,
    pub trusted: bool,
    pub flags: Vec<String>,
    /// They stay out of the host's environment, which every command inherits.
    pub secrets: Env,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Opening {
    pub worker: String,
    pub token: String,
    pub site: Site,
    pub session: PathBuf,
    pub model: String,
    pub thinking: String,
    pub tools: Vec<String>,
    pub attended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Manner {
    /// As a user's prompt, so that a worker's extensions see one.
    Prompt,
    Turn,
    /// Append it, and start no run.
    Show,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Level {
    Info,
    Warning,
    Error,
}

/// From the daemon to a client.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Push {
    /// `entries` are appended before the reply is acted on, and are lost with it if it is lost.
    Reply {
        id: u32,
        value: Value,
        entries: Vec<Entry>,
    },
    Refusal {
        id: Option<u32>,
        reason: String,
    },

    Append {
        entries: Vec<Entry>,
    },
    Guidance {
        text: String,
    },
    Wake {
        note: Note,
        letters: Vec<String>,
        manner: Manner,
    },
    Nudge,
    Notify {
        text: String,
        level: Level,
    },
    Frames {
        frames: Frames,
    },
    Ask {
        title: String,
        dialog: Dialog,
    },
    Copy {
        text: String,
    },
    Abort,
    Quit,

    /// A worker is likely to be opened soon. `most` bounds the sessions made ready.
    Prepare {
        site: Site,
        most: u32,
        /// The API type to warm up, and the session file for that.
        api: Option<String>,
        scratch: PathBuf,
    },
    Open {
        opening: Opening,
    },
    Ping,
}

impl From<kelpie_tui::Order> for Order {
    fn from(order: kelpie_tui::Order) -> Self {
        match order {
            kelpie_tui::Order::Send(text) => Self::Send(text),
            kelpie_tui::Order::Interrupt => Self::Stop,
            kelpie_tui::Order::Land => Self::Land { verify: None },
            kelpie_tui::Order::Close => Self::Close { discard: false },
        }
    }
}
