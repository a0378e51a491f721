//! The `kelpie` command.
#![expect(clippy::disallowed_methods, reason = "this runs in the command line, which has no actors")]

mod clean;
pub(crate) mod doctor;
mod exec;
mod install;
mod launch;
mod look;
mod order;
mod signing;
mod top;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use kelpie_agents::profile::Env;
use kelpie_agents::text;
use kelpie_agents::workspace::policy::SandboxMechanism;
use kelpie_monitor::sandbox::Purpose;

use crate::paths::Paths;

/// A supervisor for multi-agent delegation in the Pi coding agent.
#[derive(Parser)]
#[command(name = "kelpie", version)]
struct Arguments {
    /// Where Kelpie keeps its state [default: ~/.local/state/kelpie]
    #[arg(long, global = true, env = "KELPIE_HOME", value_name = "FOLDER")]
    home: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Register Kelpie with Pi. Safe to repeat
    Install,
    /// Remove Kelpie from Pi. Workers' sessions and branches stay
    Uninstall,
    /// Watch a scripted model delegate a job, in a throwaway repository
    Demo,
    /// Check everything that Kelpie needs, and say how to fix what is missing
    Doctor {
        #[arg(long)]
        json: bool,
    },
    /// Watch and steer the workers of every session
    Top,
    /// List unfinished, unlanded and recent workers
    Ls {
        /// Every worker on record
        #[arg(long, short)]
        all: bool,
        #[arg(long)]
        json: bool,
    },
    /// Print a worker's transcript, or with no worker the daemon's log
    Log {
        /// A name, or the start of an ID
        worker: Option<String>,
        /// Keep printing until the worker ends
        #[arg(long, short, requires = "worker")]
        follow: bool,
    },
    /// Steer, answer or resume a worker
    Send {
        worker: String,
        /// The message, or - to read it from standard input
        #[arg(required = true, allow_hyphen_values = true)]
        message: Vec<String>,
    },
    /// Stop workers. `kelpie send` resumes one
    Stop {
        #[arg(required_unless_present = "all")]
        workers: Vec<String>,
        /// Every unfinished worker and every monitor, of every session
        #[arg(long, short, conflicts_with = "workers")]
        all: bool,
    },
    /// Print what a worker has changed in its worktree
    Diff { worker: String },
    /// Verify a finished worker's branch and merge it
    Land {
        worker: String,
        /// Replace the worker's check with this command
        #[arg(long, value_name = "COMMAND")]
        verify: Option<String>,
    },
    /// Remove worktrees that are landed or unchanged, list those that stay, and show the disk use
    Clean {
        /// Instead, close this worker and delete its worktree and branch, landed or not
        #[arg(long, value_name = "WORKER")]
        discard: Option<String>,
        #[arg(long)]
        json: bool,
    },
    /// Run the daemon. It is started on demand, so this is seldom needed
    Serve,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Run a worker's Pi in this pane
    #[command(hide = true)]
    Launch { worker: String },
    /// Write the extension that belongs to this binary
    #[command(hide = true)]
    Refresh,
    /// Run a program under a worktree's policy
    #[command(hide = true)]
    Exec { purpose: Purpose, program: OsString, args: Vec<OsString> },
    /// Run a script under a worktree's policy, as a shell would
    #[command(hide = true, short_flag = 'c', disable_help_flag = true)]
    Shell {
        #[arg(allow_hyphen_values = true)]
        script: String,
    },
    /// Run Git for a worker
    #[command(hide = true)]
    Git { args: Vec<OsString> },
    /// Succeed if this sandbox works here
    #[command(hide = true)]
    ProbeSandbox { mechanism: SandboxMechanism },
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    match Paths::new(arguments.home).and_then(|paths| run(arguments.command, paths)) {
        Ok(code) => code,
        // Whoever reads our output has seen enough, as `head` does.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("kelpie: {}", text::plain(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, paths: Paths) -> Result<ExitCode> {
    let result = match command {
        Command::Exec { purpose, program, args } => return exec::run_program(purpose, &program, &args),
        Command::Shell { script } => return exec::run_script(&script),
        Command::Git { args } => return exec::run_git(&args),
        Command::ProbeSandbox { mechanism } => kelpie_monitor::sandbox::probe_mechanism(mechanism, &paths.home),
        Command::Install => install::install(&paths),
        Command::Uninstall => install::uninstall(&paths),
        Command::Demo => crate::demo::run(),
        Command::Doctor { json } => doctor::run(&paths, json),
        Command::Top => top::run(&paths),
        Command::Ls { all, json } => look::list(&paths, all, json),
        Command::Log { worker, follow } => look::log(&paths, worker.as_deref(), follow),
        Command::Send { worker, message } => order::send(&paths, &worker, message.join(" ")),
        Command::Stop { workers, all } => order::stop(&paths, &workers, all),
        Command::Diff { worker } => look::diff(&paths, &worker),
        Command::Land { worker, verify } => order::land(&paths, &worker, verify),
        Command::Clean { discard: Some(worker), .. } => order::discard(&paths, &worker),
        Command::Clean { json, .. } => clean::run(&paths, json),
        Command::Serve => crate::daemon::serve(paths),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "kelpie", &mut script);
            say(String::from_utf8_lossy(&script))
        }
        Command::Launch { worker } => launch::run(&paths, worker),
        Command::Refresh => crate::extension::write(&paths),
    };
    result.map(|()| ExitCode::SUCCESS)
}

/// Prints a line, without the terminal controls that models' and commands' text may hold.
fn say(line: impl AsRef<str>) -> Result<()> {
    use std::io::Write;
    Ok(writeln!(std::io::stdout(), "{}", text::plain(line.as_ref()))?)
}

pub(crate) fn own_env() -> Env {
    Env(std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
        .collect())
}

fn block_on<T>(future: impl Future<Output = T>) -> Result<T> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future))
}
