//! Continuation, reminders and notices at the boundaries of a run.

use kelpie_agents::branch::Fact;
use kelpie_agents::profile::Mode;
use kelpie_agents::settings::Settings;
use kelpie_agents::settle::{Memo, Moment, Next, Note, Scene, Verdict};
use kelpie_agents::team::{Letter, Outcome, Purpose, Stop};
use serde_json::{Value, json};

use crate::support::{ROOT, Session, answer, costing, rest, says, task};

const SETTLING: Moment = Moment::Settling { free: true };
const PROMPT: Moment = Moment::Start { user: true };
const WAKE: Moment = Moment::Start { user: false };

struct Run {
    session: Session,
    memo: Memo,
}

fn turn(calls: &[&str]) -> Moment {
    let calls = calls.iter().map(|call| call.to_string()).collect();
    Moment::Turn { calls, digest: None, completed: true, usage: costing(0.0) }
}

fn settled(stop: Stop) -> Moment {
    Moment::Settled { answer: answer(stop), usage: costing(0.0) }
}

impl Run {
    fn new(mut session: Session, auto_continue: Value) -> Self {
        session.profile.settings = json!({ "pi-tasks": { "autoContinue": auto_continue } });
        Self { session, memo: Memo::default() }
    }

    fn armed(session: Session) -> Self {
        let mut run = Self::new(session, json!({ "enabled": true }));
        run.at(PROMPT);
        run
    }

    fn scene<T>(&self, look: impl FnOnce(Scene) -> T) -> T {
        let Session { branch, team, profile, now, .. } = &self.session;
        look(Scene { session: ROOT, branch, team, profile, settings: &Settings::read(&profile.settings), now: *now })
    }

    fn at(&mut self, moment: Moment) -> Verdict {
        let verdict = self.scene(|scene| scene.decide(&moment, self.memo.clone(), &[]));
        self.memo = verdict.memo.clone();
        verdict
    }

    fn told(&mut self, moment: Moment) -> String {
        self.at(moment).notes.into_iter().map(|note| note.content).collect()
    }

    fn continues(&mut self) -> bool {
        self.at(SETTLING).next == Next::Continue
    }

    /// How often a model that makes this call is continued, and the warnings given.
    fn rounds(&mut self, call: &str) -> (usize, Vec<String>) {
        let mut round = || {
            self.at(WAKE);
            self.at(turn(&[call]));
            self.at(SETTLING)
        };
        let verdicts: Vec<_> = (0..40).map(|_| round()).collect();
        let continued = verdicts.iter().filter(|verdict| verdict.next == Next::Continue).count();
        (continued, verdicts.into_iter().filter_map(|verdict| verdict.warning).collect())
    }
}

#[test]
fn continuation_is_bounded_per_prompt_and_warns_once() {
    for (config, call, rounds, cause) in [
        (json!({ "enabled": true }), "edit", 25, "limit of 25"),
        (json!({ "enabled": true, "maxContinuations": 2 }), "edit", 2, "limit of 2"),
        (json!({ "enabled": true }), "TodoList", 3, "without progress"),
        (json!({ "enabled": true }), "TodoUpdate", 3, "without progress"),
    ] {
        let mut run = Run::new(Session::with_todos(1), config);
        assert_eq!(run.rounds(call), (0, vec![]));
        for _ in 0..2 {
            run.at(PROMPT);
            let (continued, warnings) = run.rounds(call);
            assert_eq!((continued, warnings.len()), (rounds, 1));
            says(&warnings[0], &[cause]);
        }
    }
}

#[test]
fn continuation_needs_its_setting_its_tools_and_a_free_boundary() {
    let mut off = Run::new(Session::with_todos(1), json!({}));
    off.at(PROMPT);
    assert!(!off.continues());
    let mut run = Run::armed(Session::with_todos(1));
    assert_eq!(run.at(Moment::Settling { free: false }).next, Next::Proceed);
    run.at(settled(Stop::Error));
    assert!(run.continues());
    run.at(settled(Stop::Aborted));
    run.at(WAKE);
    assert!(!run.continues());
    run.at(PROMPT);
    run.session.profile.tools.retain(|tool| tool != "TodoUpdate");
    assert!(!run.continues());
}

#[test]
fn only_active_records_that_wait_for_no_worker_are_continued() {
    for (work, todo, continues) in [
        ("active", "completed", true),
        ("completed", "active", true),
        ("blocked", "blocked", false),
        ("completed", "cancelled", false),
        ("cancelled", "completed", false),
    ] {
        let mut session = Session::with_todos(1);
        session.ok("WorkUpdate", json!({ "workId": "W1", "status": work }));
        session.ok("TodoUpdate", json!({ "taskId": "T1", "status": todo }));
        assert_eq!(Run::armed(session).continues(), continues, "{work} {todo}");
    }
    assert!(!Run::armed(Session::new()).continues());
    let mut session = Session::with_todos(1);
    session.ok("AgentCreate", json!({ "assignment": "Go", "taskId": "T1" }));
    assert!(!Run::armed(session).continues());
}

#[test]
fn the_continuation_previews_a_few_records() {
    let prompt = Run::armed(Session::with_todos(60)).told(SETTLING);
    says(&prompt, &["61 records", "[W1] Port · active", "[T19]", "TodoList", "not from the user"]);
    assert!(!prompt.contains("[T20]"));
}

#[test]
fn two_substantive_calls_without_a_list_bring_one_reminder() {
    let mut run = Run::armed(Session::new());
    assert_eq!(run.told(turn(&["read", "AgentStatus", "WorkList", "MonitorList"])), "");
    says(&run.told(turn(&["bash"])), &["task_list", "three or more"]);
    assert_eq!(run.told(turn(&["bash", "edit"])), "");
    run.session.ok("task_list", json!({ "tasks": [task("a", "in_progress")] }));
    run.session.branch.replay(vec![Fact::Shown(1.0)]);
    assert_eq!(run.told(PROMPT) + &run.told(turn(&["bash", "edit", "read"])), "");
}

#[test]
fn what_compaction_hid_is_told_again() {
    let mut run = Run::armed(Session::new());
    let tasks = [task("old", "completed"), task("moot", "cancelled"), task("now", "in_progress")];
    run.session.ok("task_list", json!({ "tasks": tasks }));
    run.session.ok("AgentCreate", json!({ "assignment": "Go", "name": "parser" }));
    run.session.branch.replay(vec![Fact::Shown(0.0), Fact::Compacted(true)]);
    assert_eq!(run.told(Moment::Compacted { retrying: false }), "");
    for moment in [Moment::Compacted { retrying: true }, PROMPT] {
        let told = run.told(moment);
        says(&told, &["1 completed and 1 cancelled", "Do now", "parser (T1): working"]);
        assert!(!told.contains("Do old"));
    }
    run.session.branch.replay(vec![Fact::Shown(1.0), Fact::Compacted(false)]);
    assert_eq!(run.told(PROMPT), "");
}

#[test]
fn results_wait_for_siblings_and_for_the_user_after_esc_and_are_told_once() {
    let mut run = Run::armed(Session::new());
    (0..2).for_each(|_| drop(run.session.ok("AgentCreate", json!({ "assignment": "Go" }))));
    run.session.profile.mode = Mode::Print;
    assert_eq!(run.at(turn(&[])).next, Next::Wait);
    run.session.profile.mode = Mode::Tui;
    rest(&mut run.session.team, "w1", Stop::Stop);
    assert_eq!(run.scene(|scene| (scene.mail(&[]).due, scene.may_wake())), (Some(2000), true));
    rest(&mut run.session.team, "w2", Stop::Stop);
    run.session.branch.replay(vec![Fact::Paused(true)]);
    assert_eq!(run.scene(|scene| (scene.mail(&[]).due, scene.may_wake())), (Some(0), false));
    let note = run.at(PROMPT).notes.remove(0);
    says(&note.content, &["not from the user", "T1: done", "T2: done"]);
    run.session
        .branch
        .replay(vec![Fact::Letters(serde_json::from_value(note.details["kelpieLetters"].clone()).unwrap())]);
    assert_eq!(run.told(PROMPT), "");
}

#[test]
fn a_pile_of_long_results_shares_one_notice_and_says_where_the_rest_is() {
    let result = |n: usize| {
        let purpose = Purpose::Result { worker: format!("w{n}"), outcome: Outcome::Done, quiet: false };
        let text = format!("w{n}: done\n{}END", "x".repeat(12_000));
        Letter { id: n.to_string(), to: "parent".into(), anchors: Vec::new(), purpose, text, at: 0 }.into()
    };
    let notice = |count| Note::of(&(0..count).map(result).collect::<Vec<_>>()).content;
    assert_eq!(notice(8).matches("END").count(), 8);
    let pile = notice(64);
    assert!(pile.len() < 125_000);
    assert_eq!([": done", "AgentStatus"].map(|part| pile.matches(part).count()), [64, 64]);
}
