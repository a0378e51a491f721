//! Starts a command through the `kelpie` binary, which applies a worktree's policy and then runs it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kelpie_agents::profile::Env;
use kelpie_agents::team::ReadOnlyScope;
use kelpie_agents::workspace::policy::{CommandPolicy, SandboxMechanism};
use strum::{Display, EnumString};
use tokio::process::Command;

use super::Rules;
use crate::command::isolated;
use crate::process::Mark;
use crate::workspace::StateDirectory;

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    /// A command of the model's. Its changes to the user's branches are recorded.
    Worker,
    /// `verify`, which may not read the user's source.
    Check,
    /// Set-up, and Git commands that run the user's hooks.
    Hook,
}

#[derive(Clone)]
pub struct Launcher {
    pub binary: PathBuf,
    /// That of the worktree whose policy applies.
    pub state_directory: Option<StateDirectory>,
    pub read_only_scope: Option<ReadOnlyScope>,
    pub mechanism: Option<SandboxMechanism>,
}

impl Launcher {
    pub const STATE_VARIABLE: &str = "KELPIE_WORKSPACE";
    const MECHANISM_VARIABLE: &str = "KELPIE_SANDBOX";
    const SCOPE_VARIABLE: &str = "KELPIE_READ_ONLY";
    pub const VARIABLES: [&str; 3] = [Self::STATE_VARIABLE, Self::MECHANISM_VARIABLE, Self::SCOPE_VARIABLE];

    /// The variables from which `kelpie exec` and `kelpie -c` rebuild this launcher.
    pub fn get_variables(&self) -> Env {
        let mut env = Env::default();
        env.set(Self::STATE_VARIABLE, self.state_directory.as_ref().map_or("".as_ref(), StateDirectory::path));
        env.set(Self::MECHANISM_VARIABLE, self.mechanism.map(|it| it.to_string()).unwrap_or_default());
        env.set(Self::SCOPE_VARIABLE, serde_json::to_string(&self.read_only_scope).unwrap_or_default());
        env
    }

    pub fn from_variables(env: &Env) -> Result<Self> {
        ensure!(env.0.contains_key(Self::STATE_VARIABLE), "this command is only for Kelpie's own use");
        Ok(Self {
            binary: std::env::current_exe()?,
            state_directory: env.get(Self::STATE_VARIABLE).map(|path| StateDirectory::from_path(path.into())),
            read_only_scope: serde_json::from_str(env.get(Self::SCOPE_VARIABLE).unwrap_or("null"))?,
            mechanism: env.get(Self::MECHANISM_VARIABLE).map(str::parse).transpose()?,
        })
    }

    /// Without a worktree, it is a policy that changes nothing.
    pub fn load_policy(&self) -> Result<CommandPolicy> {
        Ok(self.state_directory.as_ref().map(StateDirectory::load_policy).transpose()?.unwrap_or_default())
    }

    pub fn build_rules(&self, policy: &CommandPolicy, purpose: Purpose) -> Rules {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let mut rules = match self.state_directory {
            Some(_) => Rules::from_policy(policy, purpose, home.as_deref()),
            None => Rules::default(),
        };
        if let Some(scope) = &self.read_only_scope {
            rules.add_read_only_scope(scope);
        }
        rules
    }

    /// The confined equivalent of [`isolated`].
    pub fn build_command(
        &self,
        purpose: Purpose,
        program: impl AsRef<OsStr>,
        directory: &Path,
        env: &Env,
        mark: &Mark,
    ) -> Command {
        let mut command = isolated(&self.binary, directory, env, mark);
        command.envs(self.get_variables().0).args(["exec", &purpose.to_string(), "--"]).arg(program);
        command
    }
}
