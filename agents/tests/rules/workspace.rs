//! The rules for worktrees: path mapping, secrets, Git changes and set-up time.

use std::path::{Path, PathBuf};

use kelpie_agents::profile::Env;
use kelpie_agents::team::{Checkout, Repo, Setup, Spec, Team};
use kelpie_agents::workspace::git_changes::{GitChange, GitItem, GitSnapshot, describe_changes};
use kelpie_agents::workspace::git_command::{AuditScope, GitCommand};
use kelpie_agents::workspace::path_map::PathMap;
use kelpie_agents::workspace::policy::CommandPolicy;
use kelpie_agents::workspace::secrets::Secrets;

use crate::support::*;

fn build_path_map() -> PathMap {
    let mut path_map = PathMap::default();
    path_map.home_directory = Some("/home/u".into());
    path_map.add_mapping(Path::new("/home/u/app"), Path::new("/w"), &[".git".into()]);
    path_map
}

#[test]
fn whole_paths_are_mapped() {
    for (text, expected) in [
        ("/home/u/app", "/w"),
        ("/bin:/home/u/app/bin:/home/u/app", "/bin:/w/bin:/w"),
        ("#!/home/u/app/.venv/bin/python", "#!/w/.venv/bin/python"),
        ("cc -I/home/u/app/include \"file:///home/u/app\"", "cc -I/w/include \"file:///w\""),
        ("~/app/a $HOME/app/b ${X:-/home/u/app} /home/u/app/.github", "/w/a /w/b ${X:-/w} /w/.github"),
    ] {
        assert_eq!(build_path_map().map_text(text), expected);
    }
}

#[test]
fn similar_paths_and_exceptions_are_not_mapped() {
    for text in ["/home/u/app2", "/home/u/app.bak/a", "/mnt/home/u/app", "copy/home/u/app", "/home/u/app/.git/hooks"] {
        assert_eq!(build_path_map().map_text(text), text);
    }
}

#[test]
fn an_environment_loses_its_repository_and_keeps_pis_own_paths() {
    let build_env =
        |pairs: &[(&str, &str)]| Env(pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect());
    let policy =
        CommandPolicy { path_map: build_path_map(), path_prefix: vec!["/overlay".into()], ..Default::default() };
    let env = build_env(&[("GIT_DIR", "/x"), ("PATH", "/home/u/app/bin"), ("PI_CODING_AGENT_DIR", "/home/u/app/pi")]);
    let expected = build_env(&[("PATH", "/overlay:/w/bin"), ("PI_CODING_AGENT_DIR", "/home/u/app/pi")]);
    assert_eq!(policy.map_environment(&env).0, expected.0);
}

#[test]
fn only_an_access_error_for_source_counts_as_a_denied_read() {
    let policy = CommandPolicy {
        worktree: "/w".into(),
        common_directory: "/app/.git".into(),
        source_paths: vec!["/app".into()],
        ..Default::default()
    };
    let resolve = |path: &Path| Some(PathBuf::from(path.to_str()?.replace("/alias", "/app")));
    let denied = policy.find_denied_paths("PermissionError: [Errno 13] Permission denied: '/alias/src/a.py'", resolve);
    assert_eq!(denied, [PathBuf::from("/app/src/a.py")]);
    for line in ["KELPIE_CHECKOUT=/app", "/app/.git/index: Permission denied", "EACCES: /application/a"] {
        assert_eq!(policy.find_denied_paths(line, resolve), Vec::<PathBuf>::new(), "{line}");
    }
}

#[test]
fn credentials_are_redacted_and_ordinary_values_are_not() {
    let mut secrets = Secrets::default();
    secrets.add_file(
        ".env",
        "export API_KEY=\"abc123def456\"\nDB_PASSWORD=postgres\nHOST=db.example.com\nTOKEN=\nMAX_TOKENS=4096\n",
    );
    secrets.add_file("a.json", "{\n  \"url\": \"postgres://me:pw@db/x\",\n}");
    let text = "abc123def456 postgres db.example.com MAX_TOKENS=4096 DB_PASSWORD=postgres postgres://me:pw@db/x";
    assert_eq!(secrets.redact_text(text), "[redacted] postgres db.example.com MAX_TOKENS=4096 [redacted] [redacted]");
}

#[test]
fn git_changes_that_were_undone_or_are_the_workers_own_are_not_reported() {
    let build_change = |item: GitItem, values: &[&str]| GitChange {
        item,
        previous_values: values.iter().map(|value| value.to_string()).collect(),
    };
    let changes = [
        build_change(GitItem::Branch("undone".into()), &["1"]),
        build_change(GitItem::Branch("undone".into()), &["2"]),
        build_change(GitItem::Branch("new".into()), &[]),
        build_change(GitItem::Branch("new".into()), &["3"]),
        build_change(GitItem::Configuration("branch.new.remote".into()), &[]),
        build_change(GitItem::Configuration("remote.origin.url".into()), &["https://me:token@host/x"]),
    ];
    let current = GitSnapshot::from([
        (GitItem::Branch("undone".into()), vec!["1".into()]),
        (GitItem::Configuration("branch.new.remote".into()), vec!["origin".into()]),
    ]);
    let expected = "It changed remote.origin.url in the repository's configuration. The previous value may hold a \
                    credential, and is saved in LOG";
    assert_eq!(describe_changes(&changes, &current, "LOG"), [expected]);
}

#[test]
fn a_git_command_is_audited_by_its_verb() {
    let parse = |line: &str| GitCommand::parse(line.split(' '));
    assert_eq!(parse("-C a -c status=1 -C b --no-pager branch -D status").directory, Path::new("a/b"));
    assert_eq!(parse("-c x=1 --git-dir status branch").get_audit_scope(), Some(AuditScope::Everything));
    assert_eq!(parse("some-alias").get_audit_scope(), Some(AuditScope::ExceptOtherCheckouts));
    assert_eq!(parse("status branch").get_audit_scope(), None);
}

#[test]
fn setup_does_not_count_as_working_time() {
    let mut team = Team::default();
    team.create(worker("one", ROOT, Spec { repo: Some(Repo::default()), ..Spec::default() }), 0).unwrap();
    team.advance(0);
    team.checked_out("one", Checkout::default());
    assert_eq!(team.worker("one").unwrap().state(), "setting up");
    team.record_setup("one", Setup { is_complete: true, ..Setup::default() }, 5000);
    assert_eq!(team.worker("one").unwrap().worked_at(5100), 100);
}
