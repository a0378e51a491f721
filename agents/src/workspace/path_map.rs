//! Replaces references to the user's checkout in variables, commands and files.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub const HOME_PREFIXES: [&str; 3] = ["~/", "$HOME/", "${HOME}/"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct PathMapping {
    source: String,
    target: String,
    /// Paths relative to `source` that are not replaced, because `target` has no equivalent.
    exceptions: Vec<String>,
}

/// Mappings apply in order, so those of a nested worker can follow those of its parent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PathMap {
    /// If set, later mappings also match the forms that a shell expands, such as `~/code`.
    pub home_directory: Option<PathBuf>,
    mappings: Vec<PathMapping>,
}

impl PathMap {
    pub fn add_mapping(&mut self, source: &Path, target: &Path, exceptions: &[String]) {
        let below_home = self.home_directory.as_ref().and_then(|home| source.strip_prefix(home).ok());
        let abbreviations =
            below_home.into_iter().flat_map(|path| HOME_PREFIXES.map(|home| Path::new(home).join(path)));
        for source in abbreviations.chain([source.to_owned()]) {
            let [source, target] = [&source, target].map(|path| path.to_string_lossy().into_owned());
            self.mappings.push(PathMapping { source, target, exceptions: exceptions.into() });
        }
    }

    pub fn map_text(&self, text: &str) -> String {
        self.mappings.iter().fold(text.into(), |text, mapping| mapping.map_text(&text))
    }
}

impl PathMapping {
    fn map_text(&self, text: &str) -> String {
        let mut mapped = String::with_capacity(text.len());
        let mut copied_length = 0;
        for index in find_path(text, &self.source) {
            let suffix = &text[index + self.source.len()..];
            let is_exception = |path: &String| suffix.strip_prefix('/').is_some_and(|it| starts_with_path(it, path));
            if !starts_with_path(&text[index..], &self.target) && !self.exceptions.iter().any(is_exception) {
                mapped.extend([&text[copied_length..index], &self.target]);
                copied_length = index + self.source.len();
            }
        }
        mapped + &text[copied_length..]
    }
}

fn is_file_name_char(character: char) -> bool {
    character.is_alphanumeric() || "._-+~".contains(character)
}

fn starts_with_path(text: &str, path: &str) -> bool {
    text.strip_prefix(path).is_some_and(|suffix| !suffix.starts_with(is_file_name_char))
}

/// The byte indices at which `text` names `path` or something below it, as opposed to a longer or a relative path.
pub fn find_path<'a>(text: &'a str, path: &'a str) -> impl Iterator<Item = usize> + 'a {
    text.match_indices(path).map(|(index, _)| index).filter(move |&index| {
        let prefix = &text[..index];
        let attached = &prefix[prefix.trim_end_matches(|it| is_file_name_char(it) || it == '/').len()..];
        // As in `-I/path`, `${NAME:-/path}` and `file:///path`.
        let is_path_start = matches!(attached, "" | "//") || (attached.starts_with('-') && !attached.contains('/'));
        is_path_start && starts_with_path(&text[index..], path)
    })
}
