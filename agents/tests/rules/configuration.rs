//! Settings, the choice of a model, and role files.

use kelpie_agents::models::Catalog;
use kelpie_agents::roles::{Role, Roles};
use kelpie_agents::settings::{Settings, Tracking};
use serde_json::json;

use crate::support::{Session, says};

#[test]
fn settings_have_defaults() {
    let settings = Settings::read(&json!(null));
    let limits = settings.limits.unwrap();
    assert_eq!((limits.max_workers, limits.max_depth, limits.max_spawns, limits.max_repairs), (8, 2, 64, 2));
    assert_eq!((limits.max_minutes, limits.max_cost_usd, limits.process_each), (120.0, None, false));
    assert_eq!((settings.tracking, settings.continuations, settings.warnings.len()), (Tracking::Both, None, 0));
    assert_eq!(settings.open_command.unwrap(), ["cursor"]);
}

#[test]
fn a_bad_setting_switches_off_only_its_feature_with_one_warning() {
    for (key, value, working) in [
        ("maxWorkers", json!(0), [false, true, true]),
        ("maxCostUsd", json!("lots"), [false, true, true]),
        ("isolation", json!("vm"), [false, true, true]),
        ("tracking", json!(7), [true, false, true]),
        ("openCommand", json!([]), [true, true, false]),
        ("maxWorker", json!(3), [true; 3]),
    ] {
        let read = Settings::read(&json!({ "kelpie": { key: value } }));
        assert_eq!([read.limits.is_ok(), read.tracking != Tracking::Off, read.open_command.is_ok()], working);
        assert_eq!(read.warnings.len(), 1);
        says(&read.warnings[0], &[key]);
    }
    let limited = [json!(null), json!(0), json!(1.5), json!(1e16)]
        .map(|most| json!({ "enabled": true, "maxContinuations": most }));
    for config in limited.into_iter().chain([json!(true), json!({ "enabled": 1 })]) {
        let read = Settings::read(&json!({ "pi-tasks": { "autoContinue": config } }));
        assert_eq!((read.continuations, read.warnings.len()), (None, 1), "{config}");
    }
}

#[test]
fn a_model_is_matched_or_refused_and_never_replaced() {
    let models = ["acme/swift", "hub/swift", "hub/acme/deep", "hub/twin", "lab/twin"].map(String::from);
    let catalog = Catalog { models: &models, current: Some("acme/swift") };
    for (provider, model, chosen) in [
        (None, None, Some("acme/swift")),
        (None, Some("swift"), Some("acme/swift")),
        (Some("hub"), Some("SWIFT"), Some("hub/swift")),
        (None, Some("acme/deep"), Some("hub/acme/deep")),
        (None, Some("twin"), None),
        (None, Some("dee"), None),
        (Some("lab"), Some("swift"), None),
        (Some("lab"), None, None),
    ] {
        assert_eq!(catalog.choose(provider, model).ok().as_deref(), chosen, "{provider:?} {model:?}");
    }
    assert_eq!(catalog.choose_for_role("Dee").unwrap(), "hub/acme/deep");
    let mut session = Session::new();
    session.ok("AgentCreate", json!({ "assignment": "Go" }));
    session.ok("AgentCreate", json!({ "assignment": "Go", "model": "deep:high" }));
    let chosen: Vec<_> = session.team.workers.iter().map(|w| format!("{} {}", w.spec.model, w.spec.thinking)).collect();
    assert_eq!(chosen, ["acme/swift low", "acme/deep high"]);
}

const ROLE: &str = "---\ndescription: Use when: lost\nmodel: deep\nthinking: off\ntools: read, Bash\n---\nOne\nTwo\n";

#[test]
fn untidy_role_files_read_as_clean_ones() {
    let clean = Role::parse("a/guide.md", ROLE).unwrap();
    assert_eq!((&*clean.name, &*clean.description, &*clean.instructions), ("guide", "Use when: lost", "One\nTwo"));
    assert_eq!((clean.model.as_deref(), clean.thinking.as_deref()), (Some("deep"), Some("off")));
    assert_eq!(["read", "bash", "edit"].map(|tool| clean.allows(tool)), [true, true, false]);
    for source in [
        ROLE.replace('\n', "\r\n"),
        format!("\u{feff}{ROLE}"),
        format!("\n\n{ROLE}"),
        ROLE.replace("model:", "colour: red\nhooks:\n  stop: [a, {b: 1}]\n7: seven\nmodel:"),
        ROLE.replace("read, Bash", "[read, Bash]"),
        ROLE.replace(" read, Bash", "\n  - read\n  - Bash"),
    ] {
        assert_eq!(Role::parse("a/guide.md", &source).as_ref(), Ok(&clean), "{source}");
    }
    assert_eq!(Role::parse("bare.md", "Only words").unwrap().instructions, "Only words");
}

#[test]
fn every_spelling_of_denied_tools_counts() {
    for key in ["excludeTools", "disallowed_tools", "disallowedTools", "deny-tools"] {
        let role = Role::parse("r.md", &format!("---\ntools: *\n{key}: bash\n---\n")).unwrap();
        assert_eq!((role.allows("read"), role.allows("bash")), (true, false), "{key}");
    }
    let role = Role::parse("r.md", "---\ndisallowed_tools: bash\ndisallowedTools: edit\n---\n").unwrap();
    assert_eq!((role.allows("edit"), role.allows("bash")), (false, false));
}

#[test]
fn a_disabled_role_is_not_offered_and_is_no_fault() {
    let roles = Roles::new([("own/scout.md".to_owned(), Ok("---\nenabled: false\n---\n".to_owned()))]);
    says(&roles.get("scout").unwrap_err(), &["does not exist", "Roles: reviewer, builder."]);
    assert_eq!(roles.broken, []);
}

#[test]
fn a_broken_role_file_is_named_with_its_line_and_spares_the_others() {
    for (source, line) in [
        ("\n---\nname: x\n", 2),
        ("---\nname: x\nmodel: a: b\n---\n", 3),
        ("---\r\nname: x\r\n\r\nthinking: hard\r\n---\r\n", 4),
        ("---\ntools: [{a: 1}]\n---\n", 2),
        ("---\nmodel: deep\nrunner:\n  type: external-cli\n---\n", 3),
    ] {
        let files = [("home/guide.md", "Home"), ("own/guide.md", "Own"), ("own/scout.md", source)];
        let roles = Roles::new(files.map(|(path, text)| (path.to_owned(), Ok(text.to_owned()))));
        says(&roles.get("scout").unwrap_err(), &[&format!("own/scout.md, line {line}:")]);
        assert_eq!(roles.get("Guide").unwrap().instructions, "Own");
    }
}
