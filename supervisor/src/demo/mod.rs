//! `kelpie demo`: a real Pi, real workers and real Git, with a scripted model, in a folder that is thrown away.
#![expect(clippy::disallowed_methods, reason = "this runs in the command line, which has no actors")]

pub mod job;
pub mod model;
pub mod sandbox;

use std::collections::HashMap;
use std::io::{IsTerminal, Read};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kelpie_agents::text;

use crate::cli::doctor::{LEAST_PI, version};
use crate::ledger::Ledger;
use model::Model;
use sandbox::{Sandbox, pinned_path};

const PATIENCE: Duration = Duration::from_secs(180);

pub fn run() -> Result<()> {
    let is_watched = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let path = match version("pi", LEAST_PI) {
        Ok(_) => std::env::var_os("PATH").unwrap_or_default(),
        Err(fault) => {
            println!("There is no suitable Pi ({fault}), so the demo uses Pi 1.12.0 from npm, kept in your cache.");
            pinned_path()?
        }
    };
    // Workers take a moment to think, so that there is something to see.
    let thinking = Duration::from_millis(if is_watched { 1800 } else { 150 });
    let model = Model::start(move |request| {
        std::thread::sleep(if request.is_worker() { thinking } else { Duration::ZERO });
        job::brain(request)
    })?;
    let sandbox = Sandbox::new(model, path)?;
    sandbox.commit("Start text.sh", &job::FILES)?;
    sandbox.run(std::env::current_exe()?, &["install"])?;
    println!(
        "Only the model is scripted. The repository and Pi's configuration are throwaway ones, in {}.",
        sandbox.home.display()
    );
    // Ctrl+C is for Pi. We stay to clear up.
    let signals = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _interrupt =
        signals.block_on(async { tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt()) })?;
    let mut pi = sandbox.command("pi");
    if is_watched {
        pi.envs(std::env::vars().filter(|(name, _)| name.starts_with("TERM") || name == "COLORTERM"));
        pi.arg(format!("{} (This is Kelpie's demo. Try /agents and /works; Ctrl+D leaves.)", job::PROMPT)).status()?;
    } else {
        println!("\n> {}\n", job::PROMPT);
        narrate(&sandbox, pi.args(["--print", job::PROMPT]).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?)?;
    }
    println!("\n{}", sandbox.run("git", &["log", "--graph", "--format=%h %s"])?);
    let shouted = sandbox.run("sh", &["text.sh", "shout", "dog"]);
    if !is_watched || shouted.is_ok() {
        println!("\n$ sh text.sh shout dog\n{}", shouted.context("the job did not land")?);
    }
    let calls = sandbox.model.requests().iter().filter(|request| !request.is_worker()).count();
    println!("\nThe parent made {}.", text::count(calls, "model call"));
    Ok(())
}

/// Prints each worker's changes of state until Pi is done, and then Pi's answer.
fn narrate(sandbox: &Sandbox, mut pi: Child) -> Result<()> {
    let (start, mut told) = (Instant::now(), HashMap::new());
    let status = loop {
        let status = pi.try_wait()?;
        // The ledger may be in the making.
        for team in Ledger::read(&sandbox.paths.ledger()).and_then(|ledger| ledger.all()).unwrap_or_default() {
            for worker in team
                .workers
                .iter()
                .filter(|worker| told.insert(worker.id.clone(), worker.state()) != Some(worker.state()))
            {
                println!(
                    "{:5.1}s  {:6} {:10} {}",
                    start.elapsed().as_secs_f32(),
                    worker.name,
                    worker.state(),
                    text::cut(&team.detail(worker, crate::now()), 90)
                );
            }
        }
        if let Some(status) = status {
            break status;
        }
        ensure!(start.elapsed() < PATIENCE, "Pi did not finish within {PATIENCE:?}");
        std::thread::sleep(Duration::from_millis(10));
    };
    ensure!(status.success(), "Pi ended with {status}");
    let mut answer = String::new();
    pi.stdout.take().context("no pipe")?.read_to_string(&mut answer)?;
    println!("\n{}", answer.trim_end());
    Ok(())
}
