//! Lets the user enter a signing key's passphrase in the foreground. The agent then signs for the daemon.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use kelpie_agents::team::Worker;

pub fn unlock_signing_key(worker: &Worker) -> Result<()> {
    let Some(repo) = worker.spec.repo.as_ref().filter(|_| std::io::stdin().is_terminal()) else { return Ok(()) };
    let build_git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(&repo.top).args(args);
        git
    };
    let read_setting = |value_type: &str, name: &str| {
        let output = build_git(&["config", "--type", value_type, name]).output();
        output.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned()).unwrap_or_default()
    };
    if read_setting("bool", "commit.gpgSign") != "true" {
        return Ok(());
    }
    let mut command = match read_setting("path", "gpg.format").as_str() {
        "ssh" if !worker.needs_signature => return Ok(()),
        "ssh" => {
            let mut ssh_add = Command::new("ssh-add");
            ssh_add.args(["-t", "1h", "--", read_setting("path", "user.signingKey").trim_end_matches(".pub")]);
            ssh_add
        }
        // No reference points to this commit.
        _ => build_git(&["commit-tree", "-S", "-m", "Unlock the signing key", "HEAD^{tree}"]),
    };
    command.env("GPG_TTY", nix::unistd::ttyname(std::io::stdin())?).stdout(Stdio::null());
    ensure!(command.status()?.success(), "the signing key was not unlocked, so {} has not landed", worker.name);
    Ok(())
}
