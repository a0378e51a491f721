//! What a Pi session says about itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

use crate::tools::is_editing_tool;
use crate::workspace::path_map::HOME_PREFIXES;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Tui,
    Rpc,
    Json,
    Print,
}

impl Mode {
    /// Pi exits when its run ends, so the run has to wait for its workers.
    pub fn is_one_shot(self) -> bool {
        matches!(self, Self::Json | Self::Print)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    pub cwd: PathBuf,
    pub agent_dir: PathBuf,
    pub mode: Mode,
    pub trusted: bool,
    /// The active tools.
    pub tools: Vec<String>,
    /// Slash commands and skills, by name.
    pub commands: Vec<String>,
    /// Pi's effective settings under the keys that Kelpie reads.
    pub settings: Value,
}

impl Profile {
    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool == name)
    }

    /// Refuses `action` to a session that cannot change files itself, as one in plan mode.
    pub fn check_may_edit(&self, heritage: &Heritage, action: &str) -> crate::Result<()> {
        match self.tools.iter().chain(&heritage.reachable).any(|tool| is_editing_tool(tool)) {
            true => Ok(()),
            false => Err(format!("{action} changes files, which needs your own edit or write tool to be active.")),
        }
    }

    pub fn check_may_verify(&self, verify: Option<&str>) -> crate::Result<()> {
        match verify.is_some() && !self.has_tool("bash") {
            true => Err("verify runs a command, which needs your own bash tool to be active.".into()),
            false => Ok(()),
        }
    }
}

/// What a session hands down to the workers that it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Heritage {
    pub pi: PiSetup,
    pub env: Env,
    /// As `provider/id`, like `models`.
    pub model: Option<String>,
    pub api: Option<String>,
    pub thinking: String,
    pub models: Vec<String>,
    /// Tools that are not active, yet can be reached through codemode or tool search.
    pub reachable: Vec<String>,
    /// Nothing limits its tools, so it will have those of MCP servers that are still connecting.
    #[serde(default)]
    pub unrestricted: bool,
    /// The project is trusted by a decision, not merely because it had nothing to trust when Pi started.
    #[serde(default)]
    pub trusted: bool,
}

/// How to start the user's Pi with the resources that its command line chose.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase", default)]
pub struct PiSetup {
    pub command: Vec<String>,
    pub agent_dir: PathBuf,
    pub flags: Vec<String>,
}

/// A process environment. It holds secrets, so it prints as nothing and no stored type contains it.
#[derive(Clone, Default, PartialEq, Hash, Serialize, Deserialize, TS)]
pub struct Env(pub BTreeMap<String, String>);

impl std::fmt::Debug for Env {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Env(..)")
    }
}

impl Env {
    /// Carries Pi's `--api-key` to a host, since keys stay off command lines.
    pub const API_KEY: &str = "KELPIE_API_KEY";
    const SECRET_VARIABLES: [&str; 2] = [Self::API_KEY, "KELPIE_FLAGS"];

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// `path`, with the home folder for a leading `~`.
    pub fn with_home(&self, path: &str) -> PathBuf {
        match (Path::new(path).strip_prefix("~"), self.get("HOME")) {
            (Ok(below), Some(home)) => Path::new(home).join(below),
            _ => path.into(),
        }
    }

    /// `command`, with the home directory for each `~/`, `$HOME/` and `${HOME}/`.
    pub fn expand_home_references(&self, command: &str) -> String {
        let home = format!("{}/", self.get("HOME").unwrap_or("~"));
        HOME_PREFIXES.iter().fold(command.into(), |text, reference| text.replace(reference, &home))
    }

    /// The flags that extensions define. They may be keys, so they travel here and not in [`PiSetup`].
    pub fn extension_flags(&self) -> Vec<String> {
        self.get("KELPIE_FLAGS").and_then(|flags| serde_json::from_str(flags).ok()).unwrap_or_default()
    }

    /// Without the variables that name one pane, session or process, which a child must not claim.
    pub fn inheritable(&self) -> Self {
        const PERSONAL: [&str; 6] =
            ["HERDR_", "PI_SESSION_", "KELPIE_MARK", "KELPIE_HOST", "KELPIE_CREDENTIAL", "OSC7577_"];
        let shared = self.0.iter().filter(|(name, _)| !PERSONAL.iter().any(|start| name.starts_with(start)));
        Self(shared.map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    /// Without the variables that aim Git at one repository, as those that a Git hook inherits do.
    pub fn without_repository_variables(&self) -> Self {
        const NAMES: [&str; 13] = [
            "GIT_ALTERNATE_OBJECT_DIRECTORIES",
            "GIT_COMMON_DIR",
            "GIT_CONFIG",
            "GIT_DIR",
            "GIT_GRAFT_FILE",
            "GIT_IMPLICIT_WORK_TREE",
            "GIT_INDEX_FILE",
            "GIT_NAMESPACE",
            "GIT_OBJECT_DIRECTORY",
            "GIT_PREFIX",
            "GIT_QUARANTINE_PATH",
            "GIT_SHALLOW_FILE",
            "GIT_WORK_TREE",
        ];
        let mut env = self.clone();
        env.0.retain(|name, _| !NAMES.contains(&name.as_str()));
        env
    }

    /// The variables that carry the secrets of Pi's command line. Only a worker host gets them.
    pub fn get_secrets(&self) -> Self {
        let mut env = self.clone();
        env.0.retain(|name, _| Self::SECRET_VARIABLES.contains(&name.as_str()));
        env
    }

    /// For a child process: without those secrets, and without the user's terminal, which pinentry would draw on.
    pub fn for_background(&self) -> Self {
        let is_terminal = |value: &str| ["/dev/pts/", "/dev/tty"].iter().any(|prefix| value.starts_with(prefix));
        let mut env = self.clone();
        env.0.retain(|name, value| {
            !Self::SECRET_VARIABLES.contains(&name.as_str()) && name != "PINENTRY_USER_DATA" && !is_terminal(value)
        });
        // Without this variable, the agent may use the terminal from which it was started.
        env.set("GPG_TTY", "/dev/null");
        env
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<Path>) {
        self.0.insert(name.into(), value.as_ref().to_string_lossy().into());
    }

    pub fn prepend_search_path(&mut self, directory: &Path) {
        let directory = directory.to_string_lossy();
        self.set("PATH", self.get("PATH").map_or(directory.to_string(), |path| format!("{directory}:{path}")));
    }

    pub fn herdr(&self) -> Option<HerdrSeat> {
        self.get("HERDR_ENV").filter(|flag| *flag == "1")?;
        Some(HerdrSeat { socket: self.get("HERDR_SOCKET_PATH")?.into(), pane: self.get("HERDR_PANE_ID")?.into() })
    }
}

/// The Herdr server and pane in which a session runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HerdrSeat {
    pub socket: PathBuf,
    pub pane: String,
}
