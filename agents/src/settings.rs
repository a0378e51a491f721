//! Kelpie's keys in Pi's `settings.json`. A bad value switches off only the feature that it belongs to.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tools::args::{boolean, number};
use crate::workspace::policy::SandboxSetting;
use crate::{Result, text};

const DEFAULT_CONTINUATIONS: u64 = 25;
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
const KEYS: [&str; 17] = [
    "tracking",
    "maxWorkers",
    "maxDepth",
    "maxSpawns",
    "maxMinutes",
    "maxCostUsd",
    "maxPromptCostUsd",
    "maxRepairs",
    "verify",
    "verifyMinutes",
    "maxConcurrentChecks",
    "setup",
    "setupMinutes",
    "maxCopyMiB",
    "sandbox",
    "isolation",
    "openCommand",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tracking {
    Both,
    Works,
    Tasks,
    Off,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub max_workers: u32,
    pub max_depth: u32,
    pub max_spawns: u32,
    pub max_minutes: f64,
    pub max_cost_usd: Option<f64>,
    pub max_prompt_cost_usd: Option<f64>,
    pub max_repairs: u32,
    pub verify_minutes: f64,
    pub process_each: bool,
    /// The check of a worker that lands and names none.
    pub default_verify: Option<String>,
    pub max_concurrent_checks: u32,
    pub setup_command: Option<String>,
    pub setup_minutes: f64,
    pub max_copy_mib: u32,
    pub sandbox: SandboxSetting,
}

impl Limits {
    pub fn get_max_copy_bytes(&self) -> u64 {
        u64::from(self.max_copy_mib) << 20
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_workers: 8,
            max_depth: 2,
            max_spawns: 64,
            max_minutes: 120.0,
            max_cost_usd: None,
            max_prompt_cost_usd: Some(25.0),
            max_repairs: 2,
            verify_minutes: 15.0,
            process_each: false,
            default_verify: None,
            max_concurrent_checks: 1,
            setup_command: None,
            setup_minutes: 15.0,
            max_copy_mib: 4096,
            sandbox: SandboxSetting::Automatic,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub tracking: Tracking,
    pub limits: Result<Limits>,
    pub open_command: Result<Vec<String>>,
    /// How many continuations one prompt may have, when auto-continuation is on.
    pub continuations: Option<u64>,
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn read(settings: &Value) -> Self {
        let kelpie = Keys(&settings["kelpie"]);
        let (limits, tracking) = (kelpie.limits(), kelpie.tracking());
        let (open_command, continuations) = (kelpie.open_command(), continuations(&settings["pi-tasks"]));
        let faults = [
            (limits.as_ref().err(), "Delegation"),
            (tracking.as_ref().err(), "Tracking"),
            (open_command.as_ref().err(), "Open"),
            (continuations.as_ref().err(), "Auto-continuation"),
        ];
        let mut warnings: Vec<String> = faults
            .into_iter()
            .filter_map(|(fault, feature)| Some(format!("{} {feature} is off until it is fixed.", fault?)))
            .collect();
        warnings.extend(kelpie.unknown());
        let tracking = tracking.unwrap_or(Tracking::Off);
        Self { tracking, limits, open_command, continuations: continuations.unwrap_or(None), warnings }
    }
}

struct Keys<'a>(&'a Value);

impl Keys<'_> {
    fn read<T>(&self, key: &str, wanted: &str, parse: impl Fn(&Value) -> Option<T>) -> Result<Option<T>> {
        let value = &self.0[key];
        if value.is_null() {
            return Ok(None);
        }
        parse(value).map(Some).ok_or_else(|| invalid(&format!("kelpie.{key}"), wanted, value))
    }

    fn whole(&self, key: &str, least: u32, default: u32) -> Result<u32> {
        let parse = |value: &Value| number(value).filter(|n| n.fract() == 0.0 && *n >= f64::from(least));
        Ok(self.read(key, &format!("a whole number, {least} or more"), parse)?.map_or(default, |n| n as u32))
    }

    fn positive(&self, key: &str) -> Result<Option<f64>> {
        self.read(key, "a number above 0", |value| number(value).filter(|n| *n > 0.0))
    }

    fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        let wanted = format!("one of {}", text::listing(choices.iter().map(|(name, _)| name)));
        let parse = |value: &Value| {
            let given = value.as_str()?;
            choices.iter().find(|(name, _)| text::alike(name, given)).map(|(_, choice)| *choice)
        };
        Ok(self.read(key, &wanted, parse)?.unwrap_or(choices[0].1))
    }

    fn limits(&self) -> Result<Limits> {
        if !self.0.is_null() && !self.0.is_object() {
            return Err(invalid("kelpie", "an object", self.0));
        }
        let default = Limits::default();
        Ok(Limits {
            max_workers: self.whole("maxWorkers", 1, default.max_workers)?,
            max_depth: self.whole("maxDepth", 0, default.max_depth)?,
            max_spawns: self.whole("maxSpawns", 1, default.max_spawns)?,
            max_minutes: self.positive("maxMinutes")?.unwrap_or(default.max_minutes),
            max_cost_usd: self.positive("maxCostUsd")?,
            max_prompt_cost_usd: match self.0.get("maxPromptCostUsd") {
                Some(_) => self.positive("maxPromptCostUsd")?,
                None => default.max_prompt_cost_usd,
            },
            max_repairs: self.whole("maxRepairs", 0, default.max_repairs)?,
            verify_minutes: self.positive("verifyMinutes")?.unwrap_or(default.verify_minutes),
            process_each: self.choice("isolation", &[("shared", false), ("process", true)])?,
            default_verify: self.read_command("verify")?,
            max_concurrent_checks: self.whole("maxConcurrentChecks", 1, default.max_concurrent_checks)?,
            setup_command: self.read_command("setup")?,
            setup_minutes: self.positive("setupMinutes")?.unwrap_or(default.setup_minutes),
            max_copy_mib: self.whole("maxCopyMiB", 0, default.max_copy_mib)?,
            sandbox: self.read_sandbox()?,
        })
    }

    /// A list of commands runs in order, and stops at the first failure.
    fn read_command(&self, key: &str) -> Result<Option<String>> {
        let parse = |value: &Value| match value {
            Value::String(command) => Some(command.trim().to_owned()),
            _ => {
                let commands = Vec::<String>::deserialize(value).ok()?;
                Some(commands.iter().map(|command| format!("{{ {command}\n}}")).collect::<Vec<_>>().join(" && "))
            }
        };
        Ok(self.read(key, "a shell command, or a list of them", parse)?.filter(|command| !command.is_empty()))
    }

    fn read_sandbox(&self) -> Result<SandboxSetting> {
        let parse = |value: &Value| match boolean(value) {
            Some(true) => Some(SandboxSetting::Automatic),
            Some(false) => Some(SandboxSetting::Disabled),
            None => value.as_str()?.trim().to_lowercase().parse().ok().map(SandboxSetting::Only),
        };
        Ok(self.read("sandbox", r#"true, false, "namespace", "landlock" or "seatbelt""#, parse)?.unwrap_or_default())
    }

    fn tracking(&self) -> Result<Tracking> {
        self.choice("tracking", &[("both", Tracking::Both), ("works", Tracking::Works), ("tasks", Tracking::Tasks)])
    }

    fn open_command(&self) -> Result<Vec<String>> {
        let parse = |value: &Value| {
            let words = match value.as_str() {
                Some(line) => line.split_whitespace().map(String::from).collect(),
                None => Vec::<String>::deserialize(value).ok()?,
            };
            words.first().is_some_and(|program| !program.is_empty()).then_some(words)
        };
        let command = self.read("openCommand", r#"a program and its arguments, such as ["code", "-n"]"#, parse)?;
        Ok(command.unwrap_or_else(|| vec!["cursor".into()]))
    }

    fn unknown(&self) -> impl Iterator<Item = String> {
        let keys = self.0.as_object().into_iter().flat_map(|object| object.keys());
        keys.filter(|key| !KEYS.contains(&key.as_str()))
            .map(|key| format!("kelpie.{} is not a setting. The settings: {}.", text::line(key), KEYS.join(", ")))
    }
}

fn invalid(key: &str, wanted: &str, value: &Value) -> String {
    format!("In settings.json, {key} must be {wanted}, not {}.", text::cut(&value.to_string(), 60))
}

fn continuations(section: &Value) -> Result<Option<u64>> {
    let Some(config) = section.get("autoContinue") else { return Ok(None) };
    let fault = |key: &str, wanted, value| invalid(&format!("pi-tasks.autoContinue{key}"), wanted, value);
    if !config.is_object() {
        return Err(fault("", r#"an object, such as {"enabled": true}"#, config));
    }
    let enabled = match config.get("enabled") {
        Some(value) => boolean(value).ok_or_else(|| fault(".enabled", "true or false", value))?,
        None => false,
    };
    let most = match config.get("maxContinuations") {
        Some(value) => number(value)
            .filter(|n| n.fract() == 0.0 && (1.0..=MAX_SAFE_INTEGER).contains(n))
            .ok_or_else(|| fault(".maxContinuations", "a whole number, 1 or more", value))?
            as u64,
        None => DEFAULT_CONTINUATIONS,
    };
    Ok(enabled.then_some(most))
}
