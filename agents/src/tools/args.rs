//! One table per tool gives both its JSON schema and a forgiving reading of its arguments.

use serde_json::{Map, Value, json};

use crate::{Result, text};

/// The longest text that any argument may hold, in characters.
pub const MAX_TEXT: usize = 100_000;

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    /// A record ID with this letter. `t3`, `[T3]` and `3` all mean `T3`.
    Id(char),
    Flag,
    /// A flag that may also be given as the name of an isolation mode, such as `worktree`.
    Isolation,
    Whole(u64, u64),
    /// 0 to 100, or null to clear it.
    Percent,
    Positive,
    Choice(&'static [&'static str]),
    Names,
    Items(&'static [Param]),
}

#[derive(Clone, Copy)]
pub struct Param {
    pub name: &'static str,
    kind: Kind,
    about: &'static str,
    aliases: &'static [&'static str],
    required: bool,
    declared: bool,
    /// Its aliases are different handles for one thing, and the first one that is given counts.
    has_several_handles: bool,
}

pub const fn optional(name: &'static str, kind: Kind) -> Param {
    Param { name, kind, about: "", aliases: &[], required: false, declared: true, has_several_handles: false }
}

pub const fn required(name: &'static str, kind: Kind) -> Param {
    Param { required: true, ..optional(name, kind) }
}

/// Accepted, but left out of the schema that every request pays for.
pub const fn undeclared(name: &'static str, kind: Kind) -> Param {
    Param { declared: false, ..optional(name, kind) }
}

impl Param {
    pub const fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    pub const fn or(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub const fn or_handles(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, has_several_handles: true, ..self }
    }

    fn schema(&self) -> Value {
        let mut schema = match self.kind {
            Kind::Text | Kind::Id(_) => json!({ "type": "string" }),
            Kind::Flag | Kind::Isolation => json!({ "type": "boolean" }),
            Kind::Whole(..) | Kind::Percent => json!({ "type": "integer" }),
            Kind::Positive => json!({ "type": "number" }),
            Kind::Choice(choices) => json!({ "type": "string", "enum": choices }),
            Kind::Names => json!({ "type": "array", "items": { "type": "string" } }),
            Kind::Items(params) => json!({ "type": "array", "items": schema(params) }),
        };
        if !self.about.is_empty() {
            schema["description"] = self.about.into();
        }
        schema
    }

    fn has_name(&self, key: &str) -> bool {
        [self.name].iter().chain(self.aliases).any(|name| text::alike(key, name))
    }

    /// Its value, under its name or an alias. Two different values are an error, since one would be dropped.
    fn read_from(&self, args: &Map<String, Value>, field: &str) -> Result<Option<Value>> {
        let is_given = |value: &Value| !is_blank(value) || (value.is_null() && matches!(self.kind, Kind::Percent));
        let mut given = [self.name]
            .into_iter()
            .chain(self.aliases.iter().copied())
            .flat_map(|name| args.iter().filter(move |(key, value)| text::alike(key, name) && is_given(value)));
        let Some((first_key, value)) = given.next() else { return Ok(None) };
        let value = self.read(value, field)?;
        match given.find(|(_, other)| !self.has_several_handles && self.read(other, field).as_ref() != Ok(&value)) {
            Some((key, _)) => Err(format!("{first_key} and {key} both mean {field}, and differ. Give only {field}.")),
            None => Ok(Some(value)),
        }
    }

    fn read(&self, value: &Value, field: &str) -> Result<Value> {
        let refuse = |wanted: &str| format!("{field} must be {wanted}, not {}.", text::cut(&value.to_string(), 60));
        let whole = |least: u64, most: u64| {
            let fits = |n: &f64| n.fract() == 0.0 && (least as f64..=most as f64).contains(n);
            let range = if most == u64::MAX { format!("{least} or more") } else { format!("from {least} to {most}") };
            number(value)
                .filter(fits)
                .map(|n| json!(n as u64))
                .ok_or_else(|| refuse(&format!("a whole number, {range}")))
        };
        match self.kind {
            Kind::Text => {
                let text = words(value).ok_or_else(|| refuse("text"))?;
                text::within(field, &text, MAX_TEXT).map(|()| text.into())
            }
            Kind::Id(letter) => {
                let id = words(value).and_then(|id| record_id(&id, letter));
                id.map(Value::from).ok_or_else(|| refuse(&format!("an ID such as {letter}1")))
            }
            Kind::Flag => boolean(value).map(Value::from).ok_or_else(|| refuse("true or false")),
            Kind::Isolation => {
                let is_mode =
                    |modes: &[&str]| modes.iter().any(|mode| text::alike(mode, value.as_str().unwrap_or_default()));
                let mode =
                    is_mode(&["worktree"]).then_some(true).or(is_mode(&["none", "shared", "off"]).then_some(false));
                mode.or(boolean(value)).map(Value::from).ok_or_else(|| refuse("true or false"))
            }
            Kind::Whole(least, most) => whole(least, most),
            Kind::Percent if value.is_null() || value == "null" => Ok(Value::Null),
            Kind::Percent => whole(0, 100),
            Kind::Positive => number(value)
                .filter(|n| *n > 0.0)
                .map(Value::from)
                .ok_or_else(|| refuse("a number above 0, or left out")),
            Kind::Choice(choices) => {
                let given = value.as_str().unwrap_or_default().to_lowercase().replace("canceled", "cancelled");
                let choice = choices.iter().find(|choice| text::alike(choice, &given));
                choice.map(|choice| json!(choice)).ok_or_else(|| refuse(&format!("one of {}", choices.join(", "))))
            }
            Kind::Names => names(value).map(Value::from).ok_or_else(|| refuse("a list of names")),
            Kind::Items(params) => {
                let items = array(value).ok_or_else(|| refuse("an array of objects"))?;
                items.iter().enumerate().map(|(at, item)| read(params, item, &format!("{field}[{at}]."))).collect()
            }
        }
    }
}

pub fn schema(params: &[Param]) -> Value {
    let declared = params.iter().filter(|param| param.declared);
    let properties: Map<_, _> = declared.map(|param| (param.name.to_owned(), param.schema())).collect();
    let required: Vec<_> = params.iter().filter(|param| param.required).map(|param| param.name).collect();
    let mut schema = json!({ "type": "object", "properties": properties });
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    schema
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// The arguments in their declared form. Blank and null ones are left out, and an unknown one is an error.
pub fn read(params: &[Param], args: &Value, prefix: &str) -> Result<Value> {
    let nothing = Map::new();
    let args = args.as_object().unwrap_or(&nothing);
    let is_unknown = |(key, value): &(&String, &Value)| !is_blank(value) && !params.iter().any(|it| it.has_name(key));
    let unknown: Vec<_> =
        args.iter().filter(is_unknown).map(|(key, _)| format!("{prefix}{}", text::gist(key, 60))).collect();
    if !unknown.is_empty() {
        let valid = text::listing(params.iter().filter(|param| param.declared).map(|param| param.name));
        return Err(format!("Nothing was done. Unknown parameters: {}. Valid ones: {valid}.", text::listing(unknown)));
    }
    let mut clean = Map::new();
    for param in params {
        let field = format!("{prefix}{}", param.name);
        match param.read_from(args, &field)? {
            Some(value) => drop(clean.insert(param.name.into(), value)),
            None if param.required => return Err(format!("{field} is required and must not be empty.")),
            None => {}
        }
    }
    Ok(clean.into())
}

fn words(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().into()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

pub fn record_id(text: &str, letter: char) -> Option<String> {
    let digits = text.trim().trim_matches(['[', ']', '#']).trim_start_matches([letter, letter.to_ascii_lowercase()]);
    Some(format!("{letter}{}", digits.parse::<u32>().ok()?))
}

pub fn number(value: &Value) -> Option<f64> {
    let spelt = || value.as_str()?.trim().trim_start_matches('$').trim_end_matches('%').parse().ok();
    value.as_f64().or_else(spelt).filter(|number: &f64| number.is_finite())
}

pub fn boolean(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| match value.as_str()?.trim().to_lowercase().as_str() {
        "true" | "yes" => Some(true),
        "false" | "no" => Some(false),
        _ => None,
    })
}

fn array(value: &Value) -> Option<Vec<Value>> {
    value.as_array().cloned().or_else(|| serde_json::from_str(value.as_str()?).ok())
}

/// A list, whether it is written as one or separated by commas.
fn names(value: &Value) -> Option<Vec<String>> {
    let names = match array(value) {
        Some(items) => items.iter().map(words).collect::<Option<Vec<_>>>()?,
        None => words(value)?.split(',').map(|name| name.trim().to_owned()).collect(),
    };
    Some(names.into_iter().filter(|name| !name.is_empty()).collect())
}
