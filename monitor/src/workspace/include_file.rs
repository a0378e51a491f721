//! `.worktreeinclude`, which selects the ignored files to copy, in gitignore syntax.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

const FILE_NAME: &str = ".worktreeinclude";

pub struct IncludeFile {
    patterns: Gitignore,
    text: String,
    /// One message for each malformed line.
    pub errors: Vec<String>,
}

impl IncludeFile {
    /// `None` if the checkout has no such file.
    pub fn load(checkout: &Path) -> Result<Option<Self>> {
        let text = match std::fs::read_to_string(checkout.join(FILE_NAME)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.with_context(|| format!("cannot read {FILE_NAME} in {}", checkout.display()))?,
        };
        let (mut builder, mut errors) = (GitignoreBuilder::new(""), Vec::new());
        builder.allow_unclosed_class(false);
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            let pattern = line.trim_start();
            let pattern = pattern.strip_prefix('.').filter(|it| it.starts_with('/')).unwrap_or(pattern);
            if let Err(error) = builder.add_line(None, pattern) {
                errors.push(format!("Line {} of {FILE_NAME} selects nothing: {error}.", index + 1));
            }
        }
        Ok(Some(Self { patterns: builder.build()?, text, errors }))
    }

    /// The pattern that matches the path itself, or else its nearest ancestor, decides.
    pub fn is_selected(&self, relative_path: &Path, is_directory: bool) -> bool {
        matches!(self.patterns.matched_path_or_any_parents(relative_path, is_directory), Match::Ignore(_))
    }

    /// Whether a pattern names this directory, and so may select something inside it.
    pub fn mentions_directory(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| self.text.contains(&*name.to_string_lossy()))
    }
}
