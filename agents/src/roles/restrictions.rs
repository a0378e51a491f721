//! The tools that a role allows and denies, in the forms that people write. One that is not understood is an error.

use serde_json::{Map, Value};

use crate::tools::{self, args};
use crate::{Result, text};

const ALLOW_KEYS: [&str; 4] = ["tools", "allowedTools", "allowTools", "includeTools"];
const DENY_KEYS: [&str; 7] =
    ["excludeTools", "excludedTools", "disallowedTools", "denyTools", "deniedTools", "blockedTools", "disabledTools"];
/// These mean tools too, as keys of their own or inside `tools` and `permissions`.
const SHORT_ALLOW_KEYS: [&str; 2] = ["allow", "allowed"];
const SHORT_DENY_KEYS: [&str; 8] =
    ["deny", "denied", "disallow", "disallowed", "exclude", "excluded", "blocked", "ask"];
const PERMISSION_KEYS: [&str; 2] = ["permission", "permissions"];
const MODE_KEYS: [&str; 8] =
    ["tools", "mode", "access", "permission", "permissions", "permissionMode", "sandboxMode", "sandbox"];
/// With one of these, a key that mentions tools is a restriction.
const RESTRICTING_WORDS: [&str; 9] =
    ["allow", "den", "exclu", "block", "forbid", "only", "restrict", "disab", "permit"];
const BUILT_IN_TOOLS: [&str; 7] = ["read", "write", "edit", "bash", "grep", "find", "ls"];
/// Other harnesses' names for Pi's tools.
const TOOL_SYNONYMS: [(&str, &[&str]); 6] = [
    ("find", &["glob"]),
    ("grep", &["grepsearch", "searchfilecontent"]),
    ("read", &["readfile"]),
    ("bash", &["shell", "terminal", "exec", "runshellcommand", "runcommand"]),
    ("write", &["writefile", "createfile"]),
    ("edit", &["multiedit", "editfile", "editfiles", "patch", "applypatch", "replace"]),
];
/// Allowing one of these grants nothing, since Kelpie's delegation takes several tools.
const DELEGATION_TOOLS: [&str; 3] = ["task", "agent", "subagent"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Restrictions {
    /// A tool must be in every one of these lists.
    allowed_lists: Vec<Vec<String>>,
    denied: Vec<String>,
}

/// A key of the front matter, and what its value has to be.
pub(super) struct InvalidKey(pub String, pub String);

fn is_one_of(key: &str, names: &[&str]) -> bool {
    names.iter().any(|name| text::alike(key, name))
}

/// Whether `key` restricts tools, or is meant to.
pub(super) fn is_restriction_key(key: &str) -> bool {
    let key = key.trim().to_lowercase();
    let is_similar = |name: &&str| strsim::damerau_levenshtein(&key, &name.to_lowercase()) <= name.len() / 5;
    !key.contains(|it: char| !it.is_alphabetic() && !"-_ ".contains(it))
        && key.split(' ').count() <= 2
        && (ALLOW_KEYS.iter().chain(&DENY_KEYS).any(is_similar)
            || (key.contains("tool") && RESTRICTING_WORDS.iter().any(|word| key.contains(word))))
}

/// Splits at commas, semicolons and spaces, but not inside a rule such as `Bash(git diff:*)`.
fn split_tool_names(value: &Value) -> Option<Vec<String>> {
    let entries = match value {
        Value::Array(entries) => entries.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?,
        _ => vec![value.as_str()?],
    };
    let mut depth = 0;
    let mut is_separator = |character: char| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth == 0 && (character.is_whitespace() || ",;|".contains(character))
    };
    let names: Vec<&str> = entries.into_iter().flat_map(|it| it.split(&mut is_separator).collect::<Vec<_>>()).collect();
    let names = names.into_iter().map(|name| name.trim_matches(['[', ']', '"', '\'', '`']));
    Some(names.filter(|name| !name.is_empty()).map(String::from).collect())
}

fn matches_tool(entry: &str, tool: &str) -> bool {
    match entry.strip_suffix('*') {
        Some(prefix) => tool.to_lowercase().starts_with(&prefix.to_lowercase()),
        None => {
            text::alike(entry, tool)
                || TOOL_SYNONYMS.iter().any(|(own, synonyms)| *own == tool && is_one_of(entry, synonyms))
        }
    }
}

/// A rule for some of a tool's calls, such as `Bash(rm:*)`, cannot be enforced, and denies the whole tool.
fn denies_tool(entry: &str, tool: &str) -> bool {
    let name = entry.split('(').next().unwrap_or(entry);
    matches_tool(name, tool) || (tool == "AgentCreate" && is_one_of(name, &DELEGATION_TOOLS))
}

impl Restrictions {
    pub(super) fn parse(keys: &Map<String, Value>) -> std::result::Result<Self, InvalidKey> {
        let mut restrictions = Self::default();
        for (key, value) in keys.iter().filter(|(_, value)| !value.is_null()) {
            restrictions.add_key(key, value).map_err(|expected| InvalidKey(key.clone(), expected))?;
        }
        Ok(restrictions)
    }

    /// The error says what was expected.
    fn add_key(&mut self, key: &str, value: &Value) -> Result<()> {
        let parse_list = || split_tool_names(value).ok_or("a list of tool names");
        let is_text = |expected: &str| value.as_str().is_some_and(|text| text::alike(text, expected));
        let is_read_only = if is_one_of(key, &["readOnly"]) {
            args::boolean(value).ok_or("true or false")?
        } else {
            is_one_of(key, &MODE_KEYS) && (is_text("plan") || is_text("readOnly"))
        };
        if is_read_only {
            self.denied.extend(["edit".into(), "write".into()]);
        } else if let Some(map) =
            value.as_object().filter(|_| is_one_of(key, &["tools"]) || is_one_of(key, &PERMISSION_KEYS))
        {
            self.add_map(map)?;
        } else if is_one_of(key, &PERMISSION_KEYS) && !is_text("allow") {
            return Err("a map from tool names to allow or deny".into());
        } else if is_one_of(key, &ALLOW_KEYS) || is_one_of(key, &SHORT_ALLOW_KEYS) {
            let (denied, allowed): (Vec<_>, Vec<_>) =
                parse_list()?.into_iter().partition(|it| it.starts_with(['!', '-']));
            let allows_all =
                allowed.iter().any(|name| name == "*" || name == "all") || (allowed.is_empty() && !denied.is_empty());
            self.allowed_lists.extend((!allows_all).then_some(allowed));
            self.denied.extend(denied.iter().map(|name| name[1..].to_owned()));
        } else if is_one_of(key, &DENY_KEYS) || is_one_of(key, &SHORT_DENY_KEYS) {
            self.denied.extend(parse_list()?.into_iter().map(|name| if name == "all" { "*".into() } else { name }));
        } else if is_restriction_key(key) {
            return Err("named tools or disallowedTools, or else it would restrict nothing".into());
        }
        Ok(())
    }

    /// opencode's `tools` and `permission`. Whatever is not plainly allowed is denied, since a worker cannot ask.
    fn add_map(&mut self, map: &Map<String, Value>) -> Result<()> {
        for (name, rule) in map {
            if is_one_of(name, &SHORT_ALLOW_KEYS) || is_one_of(name, &SHORT_DENY_KEYS) {
                self.add_key(name, rule)?;
            } else if rule.is_array() {
                return Err(format!("a map whose lists are named allow or deny, and not {}", text::gist(name, 40)));
            } else if args::boolean(rule) != Some(true) && rule != "allow" {
                // There, `edit` covers every tool that changes files.
                self.denied.extend([name.clone()].into_iter().chain((name == "edit").then(|| "write".into())));
            }
        }
        Ok(())
    }

    pub fn has_allowed_list(&self) -> bool {
        !self.allowed_lists.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn allows_tool(&self, tool: &str) -> bool {
        self.allowed_lists.iter().all(|list| list.iter().any(|entry| matches_tool(entry, tool)))
            && !self.denied.iter().any(|entry| denies_tool(entry, tool))
    }

    /// Refuses a denied name that is no tool, but is close to one of `available_tools`, which would stay allowed.
    pub fn check_denied_names<'a>(&self, available_tools: impl IntoIterator<Item = &'a String>) -> Result<()> {
        let own_tools = BUILT_IN_TOOLS.into_iter().chain(tools::TOOLS.iter().map(|tool| tool.name));
        let known: Vec<&str> = available_tools.into_iter().map(String::as_str).chain(own_tools).collect();
        for entry in self.denied.iter().filter(|entry| !known.iter().any(|tool| denies_tool(entry, tool))) {
            let name = entry.split('(').next().unwrap_or(entry).to_lowercase();
            let is_similar = |tool: &&&str| {
                let max_distance = if tool.len().min(name.len()) > 4 { 2 } else { 1 };
                strsim::damerau_levenshtein(&name, &tool.to_lowercase()) <= max_distance
            };
            if let Some(tool) = known.iter().find(is_similar).filter(|tool| self.allows_tool(tool)) {
                return Err(format!("it denies {entry}, which is no tool. If {tool} is meant, correct the name"));
            }
        }
        Ok(())
    }
}
