//! Keeps the user's ignored files, and the credentials in them, out of a worker's commits.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::Result;
use kelpie_agents::workspace::secrets::Secrets;

use super::Worktree;
use crate::files::run_blocking;

const MAX_SECRET_FILE_BYTES: u64 = 64 << 10;

pub(super) fn load_secrets(checkout: &Path, secret_files: &[PathBuf]) -> Secrets {
    let mut secrets = Secrets::default();
    for file in secret_files {
        let path = checkout.join(file);
        if path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_SECRET_FILE_BYTES) {
            secrets.add_file(&file.to_string_lossy(), &std::fs::read_to_string(path).unwrap_or_default());
        }
    }
    secrets
}

impl Worktree<'_> {
    pub(super) async fn unstage_copies(&self) -> Result<()> {
        let record = self.state_directory.load_copy_record()?.unwrap_or_default();
        let mut staged = self.git.changed(&["--cached", "--diff-filter=A"]).await?;
        staged.retain(|path| self.is_copy(&record.copied_paths, path));
        self.git.run_on_paths(&["rm", "--quiet", "--cached", "--force"], &staged).await.map(drop)
    }

    /// What the worker's commits would publish, even if a later commit deletes it.
    pub(super) async fn find_leaks(&self) -> Result<Vec<String>> {
        let record = self.state_directory.load_copy_record()?.unwrap_or_default();
        if record.copied_paths.is_empty() {
            return Ok(Vec::new());
        }
        let range = format!("{}..HEAD", self.checkout.base);
        let log = ["log", "--format=", "--no-renames", "--no-show-signature", &range];
        let mut leaks = self.git.paths(&[&log[..], &["-z", "--name-only", "--diff-filter=A", "--"]].concat()).await?;
        leaks.retain(|path| self.is_copy(&record.copied_paths, path));
        let checkout = self.repo.top.clone();
        let secrets = run_blocking(move || Ok(load_secrets(&checkout, &record.secret_files))).await?;
        if !leaks.is_empty() || secrets.is_empty() {
            return Ok(leaks);
        }
        let scratch = tempfile::tempdir()?;
        let (patch, pattern_file) = (scratch.path().join("patch"), scratch.path().join("pattern"));
        let format = ["--unified=0", "--no-color", "--no-ext-diff", "--no-textconv", "--cc", "--dst-prefix=b/"];
        self.git.run(&[&log[..], &format, &[&format!("--output={}", patch.display()), "--"]].concat()).await?;
        for (secret, description) in run_blocking(move || find_added_secrets(&patch, &secrets)).await? {
            // A value that the repository has already, as in `.env.example`, is public.
            std::fs::write(&pattern_file, secret)?;
            let search = ["grep", "--quiet", "-F", "-f", &pattern_file.to_string_lossy(), &self.checkout.base, "--"];
            if !self.git.output(&search).await?.succeeded {
                leaks.push(description);
            }
        }
        leaks.dedup();
        Ok(leaks)
    }
}

fn find_added_secrets(patch: &Path, secrets: &Secrets) -> Result<BTreeMap<String, String>> {
    let (mut found, mut file_name) = (BTreeMap::new(), String::new());
    for line in BufReader::new(std::fs::File::open(patch)?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        if let Some(path) = line.strip_prefix("+++ b/") {
            file_name = path.into();
        } else if let Some(added) = line.strip_prefix('+') {
            found.extend(
                secrets.find_in(added).map(|(secret, name)| (secret.clone(), format!("{name}, in {file_name}"))),
            );
        }
    }
    Ok(found)
}
