//! The lines of a result that describe a worker's worktree, apart from its commits.

use super::Worker;
use crate::text;

impl Worker {
    pub(super) fn format_worktree_notes(&self) -> Vec<String> {
        let Some(checkout) = &self.checkout else { return Vec::new() };
        let mut lines = checkout.git_changes.clone();
        lines.extend(self.setup.warnings.clone());
        if let Some(reason) = &self.setup.unconfined_reason {
            lines.push(format!("Its commands were not confined to its worktree: {reason}."));
        }
        if self.is_discarded() {
            return lines;
        }
        if !checkout.excluded_paths.is_empty() {
            lines.push(format!("Left out of the commit: {}.", text::line(&text::listing(&checkout.excluded_paths))));
        }
        if !checkout.ignored.is_empty() {
            lines.push(format!(
                "Git ignores these, so they never land: {}.",
                text::line(&text::listing(&checkout.ignored))
            ));
        }
        if checkout.has_output_files {
            lines.push(match checkout.attic.as_ref().filter(|_| !checkout.is_unchanged()) {
                Some(backup) => {
                    format!(
                        "When its worktree is removed, the files that it made move to {} for 30 days.",
                        backup.display()
                    )
                }
                None => format!("The files that it made stay in {}.", checkout.path.display()),
            });
        }
        lines
    }
}
