//! Roles: Markdown files with YAML front matter, as Pi's delegation packages share them.

mod restrictions;

use serde_json::{Map, Value};

pub use restrictions::Restrictions;
use restrictions::{InvalidKey, is_restriction_key};

use crate::models::THINKING;
use crate::tools::args;
use crate::{Result, text};

const BUILT_IN: [(&str, &str); 3] = [
    ("scout.md", include_str!("scout.md")),
    ("reviewer.md", include_str!("reviewer.md")),
    ("builder.md", include_str!("builder.md")),
];

/// In a file without front matter, this many lines are searched for keys that belong there.
const MAX_HEADER_LINES: usize = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Role {
    pub name: String,
    pub description: String,
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub restrictions: Restrictions,
    /// `isolation: worktree`.
    pub needs_worktree: bool,
    pub instructions: String,
    is_disabled: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roles {
    pub roles: Vec<Role>,
    /// The file stem and the fault of each file that could not be read.
    pub broken: Vec<(String, String)>,
}

fn stem(path: &str) -> &str {
    let file = path.rsplit('/').next().unwrap_or(path);
    file.rsplit_once('.').map_or(file, |(stem, _)| stem)
}

/// Without a byte order mark, and with one kind of line ending.
fn tidied(source: &str) -> String {
    source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

fn is_fence(line: &str) -> bool {
    line.trim_end() == "---"
}

fn has_restriction_key(line: &str) -> bool {
    line.split_once([':', '=']).is_some_and(|(key, _)| is_restriction_key(key))
}

/// The index of the opening `---`. After a comment or a title, a block counts if it starts with a key.
fn find_front_matter(lines: &[&str]) -> Option<usize> {
    let start = lines.iter().position(|line| is_fence(line))?;
    let mut block = lines[start + 1..].iter().take_while(|line| !is_fence(line));
    let is_role_key = |line: &&str| {
        has_restriction_key(line) || ["name:", "description:", "model:"].iter().any(|key| line.starts_with(key))
    };
    let preamble = lines[..start].concat();
    let is_comment = preamble.trim().starts_with("<!--") && preamble.trim().ends_with("-->");
    // Further down, such a block is more likely an example in the instructions.
    let is_title = lines[..start].iter().all(|line| line.trim().is_empty() || line.starts_with(['#', '/']));
    (preamble.trim().is_empty() || is_comment || (is_title && block.any(is_role_key))).then_some(start)
}

pub fn has_front_matter(source: &str) -> bool {
    find_front_matter(&tidied(source).lines().collect::<Vec<_>>()).is_some()
}

impl Roles {
    /// `files` are paths with their text, or why it could not be read. A later file wins.
    pub fn new(files: impl IntoIterator<Item = (String, Result<String>)>) -> Self {
        let built_in = BUILT_IN.map(|(path, text)| (path.to_owned(), Ok(text.to_owned())));
        let mut all = Self::default();
        for (path, text) in built_in.into_iter().chain(files) {
            let role = text.map_err(|fault| format!("{path}: {fault}")).and_then(|text| Role::parse(&path, &text));
            // A broken file still hides the role that it was meant to replace, which may allow more.
            let name = role.as_ref().map_or(stem(&path), |role| &role.name).to_owned();
            all.roles.retain(|earlier| !text::alike(&earlier.name, &name));
            match role {
                Ok(role) if role.is_disabled => {}
                Ok(role) => all.roles.push(role),
                Err(fault) => all.broken.push((name, fault)),
            }
        }
        all
    }

    pub fn get(&self, name: &str) -> Result<&Role> {
        self.roles.iter().find(|role| text::alike(&role.name, name)).ok_or_else(|| {
            let known = text::listing(self.roles.iter().map(|role| &role.name));
            match self.broken.iter().find(|(stem, _)| text::alike(stem, name)) {
                Some((_, fault)) => {
                    format!("The file of that role is broken: {fault}. Other roles: {known}.")
                }
                None => format!("role \"{}\" does not exist. Roles: {known}.", text::gist(name, 80)),
            }
        })
    }
}

impl Role {
    pub fn parse(path: &str, source: &str) -> Result<Self> {
        let source = tidied(source);
        let lines: Vec<&str> = source.lines().collect();
        let fault = |line: usize, cause: &str| format!("{path}, line {line}: {}", text::gist(cause, 200));
        lines.iter().find(|line| !line.trim().is_empty()).ok_or_else(|| fault(1, "the file is empty"))?;
        let fence = find_front_matter(&lines);
        let start = fence.unwrap_or(0);
        let (front, body) = if fence.is_some() {
            let length = lines[start + 1..].iter().position(|line| is_fence(line));
            let end = start + 1 + length.ok_or_else(|| fault(start + 1, "the front matter has no closing ---"))?;
            (&lines[start + 1..end], &lines[end + 1..])
        } else if let Some(index) = lines.iter().take(MAX_HEADER_LINES).position(|line| has_restriction_key(line)) {
            return Err(fault(
                index + 1,
                "a restriction of tools must be in front matter, between --- lines at the top",
            ));
        } else {
            (&[][..], &lines[..])
        };
        // Blank lines in front, so that the parser counts lines as the file does.
        let yaml = "\n".repeat(start + 1) + &front.iter().map(|line| quote_prose(line)).collect::<String>();
        let keys = serde_saphyr::from_str::<Option<Map<String, Value>>>(&yaml)
            .map_err(|error| {
                let line = error.location().map_or(start + 2, |at| at.line() as usize);
                fault(line, &error.without_snippet().to_string())
            })?
            .unwrap_or_default();

        let value = |key: &str| {
            let given = keys.iter().find(|(name, _)| text::alike(name, key)).map(|(_, value)| value);
            given.filter(|value| !value.is_null())
        };
        let invalid = |key: &str, wanted: &str| {
            let at = front.iter().position(|line| text::alike(line.split(':').next().unwrap_or_default(), key));
            fault(start + 2 + at.unwrap_or(0), &format!("{key} must be {wanted}"))
        };
        let word = |key: &str| {
            let word = value(key).map(|value| value.as_str().map_or_else(|| value.to_string(), text::line));
            word.filter(|word| !word.is_empty() && word != "inherit")
        };
        let thinking = word("thinking").map(|level| level.to_lowercase().replace("false", "off"));
        if thinking.as_deref().is_some_and(|level| !THINKING.contains(&level)) {
            return Err(invalid("thinking", &format!("one of {}", THINKING.join(", "))));
        }
        // Such a role leaves its limits to the other program, so here a read-only one could write.
        if value("runner").is_some_and(|runner| runner.get("type").unwrap_or(runner) != "pi") {
            return Err(invalid("runner", "left out, since every worker is a Pi"));
        }
        let restrictions = Restrictions::parse(&keys).map_err(|InvalidKey(key, expected)| invalid(&key, &expected))?;
        let get_flag = |key: &str| {
            value(key).map(|value| args::boolean(value).ok_or_else(|| invalid(key, "true or false"))).transpose()
        };
        let is_disabled =
            get_flag("enabled")? == Some(false) || [get_flag("disabled")?, get_flag("disable")?].contains(&Some(true));
        Ok(Self {
            name: word("name").unwrap_or_else(|| text::line(stem(path))),
            description: word("description").unwrap_or_default(),
            model: word("model"),
            thinking,
            restrictions,
            needs_worktree: word("isolation").is_some_and(|isolation| text::alike(&isolation, "worktree")),
            instructions: body.join("\n").trim().into(),
            is_disabled,
        })
    }

    pub fn allows(&self, tool: &str) -> bool {
        self.restrictions.allows_tool(tool)
    }
}

/// People write `description: Use when: …` and `tools: *`, which YAML forbids unquoted.
fn quote_prose(line: &str) -> String {
    let is_prose = |key: &str, value: &str| {
        let bare = !value.starts_with(['"', '\'', '[', '{', '|', '>']);
        (key == "description" && bare && value.contains(": ")) || value == "*"
    };
    match line.split_once(':').map(|(key, value)| (key, value.trim())) {
        Some((key, value)) if is_prose(key, value) => format!("{key}: {}\n", Value::from(value)),
        _ => format!("{line}\n"),
    }
}
