//! Single histories of a team, each with one right outcome.

use kelpie_agents::MINUTE;
use kelpie_agents::team::{
    Answer, By, Check, Checkout, Dialog, Landing, Monitor, MonitorEnd, MonitorLine, MonitorRequest, Phase, Question,
    Repo, Spec, Stop, Team, Turn, Watched,
};
use serde_json::json;

use crate::support::{ROOT, answer, costing, message, read_mail, rest, says, step, wind_up, worker};

fn start(team: &mut Team, id: &str, parent: &str, spec: Spec) {
    team.create(worker(id, parent, spec), 0).unwrap();
    team.advance(0);
    read_mail(team, id);
}

fn team_of(spec: Spec) -> Team {
    let mut team = Team::default();
    start(&mut team, "a", ROOT, spec);
    team
}

fn verifying() -> Spec {
    Spec { verify: Some("make check".into()), ..Spec::default() }
}

fn state(team: &Team, id: &str) -> &'static str {
    team.worker(id).unwrap().state()
}

fn turn(cost: f64, digest: Option<&str>) -> Turn {
    Turn { usage: costing(cost), digest: digest.map(String::from) }
}

fn ask(team: &mut Team, id: &str, dialog: Option<Dialog>) {
    team.ask(id, Question { key: "call_0".into(), text: "Which?".into(), dialog }, 0);
    team.advance(0);
}

fn monitor(owner: &str) -> Monitor {
    let request: MonitorRequest = serde_json::from_value(json!({ "onSignal": "Look", "onDone": "Tidy" })).unwrap();
    request.into_monitor(Watched::Command { command: "make".into(), cwd: "/".into() }, owner, "call", None)
}

#[test]
fn only_a_final_answer_is_a_success() {
    for (stop, outcome) in [
        (Stop::Stop, "done"),
        (Stop::Length, "incomplete"),
        (Stop::Unfinished, "incomplete"),
        (Stop::Error, "failed"),
        (Stop::Aborted, "stopped"),
    ] {
        let mut team = team_of(Spec::default());
        rest(&mut team, "a", stop);
        wind_up(&mut team, "a");
        assert_eq!((state(&team, "a"), team.letters.len()), (outcome, 1));
        says(&team.letters[0].text, &[outcome, "My report"]);
    }
}

#[test]
fn a_success_that_only_feeds_a_dependent_wakes_no_nested_parent() {
    let mut team = team_of(Spec::default());
    start(&mut team, "first", "a", Spec::default());
    start(&mut team, "second", "a", Spec { after: vec!["first".into()], ..Spec::default() });
    rest(&mut team, "a", Stop::Stop);
    rest(&mut team, "first", Stop::Stop);
    assert_eq!((state(&team, "a"), state(&team, "second")), ("waiting", "working"));
}

#[test]
fn a_worker_finishes_without_a_result_that_another_branch_of_its_session_asked_for() {
    let mut team = team_of(Spec::default());
    start(&mut team, "below", "a", Spec::default());
    rest(&mut team, "below", Stop::Stop);
    team.rested("a", answer(Stop::Stop), 0);
    assert_eq!(state(&team, "a"), "working");
    team.strand("a", vec![team.letters[0].id.clone()]);
    team.rested("a", answer(Stop::Stop), 0);
    assert_eq!(state(&team, "a"), "done");
}

#[test]
fn a_repeated_landing_report_does_not_end_a_later_run() {
    let mut team = Team::default();
    let mut lander = worker("a", ROOT, Spec { repo: Some(Repo::default()), ..Spec::default() });
    (lander.land_on, lander.checkout) =
        (Some("main".into()), Some(Checkout { head: "work".into(), ..Checkout::default() }));
    team.create(lander, 0).unwrap();
    team.advance(0);
    rest(&mut team, "a", Stop::Stop);
    team.checked("a", step(&team, "a"), Check::Passed(None), 0);
    let landing = step(&team, "a");
    team.landed("a", landing, Landing::Landed, 0);
    assert_eq!(state(&team, "a"), "landed");
    team.send("a", message("more", By::Parent), 0).unwrap();
    team.interrupt("a", By::User, 0).unwrap();
    team.landed("a", landing, Landing::Landed, 0);
    assert_eq!(state(&team, "a"), "stopping");
}

#[test]
fn a_worker_closed_before_its_brief_gets_it_when_a_landing_needs_repair() {
    let mut team = Team::default();
    let spec = Spec { assignment: "Port it".into(), repo: Some(Repo::default()), ..Spec::default() };
    team.create(worker("a", ROOT, spec), 0).unwrap();
    team.checked_out("a", Checkout::default());
    team.advance(0);
    team.close("a", false, By::Parent, 0).unwrap();
    wind_up(&mut team, "a");
    team.land("a", "main".into(), message("land", By::User), 0).unwrap();
    team.checked("a", step(&team, "a"), Check::Fault { cause: "failed".into(), output: String::new() }, 0);
    team.advance(0);
    assert_eq!(team.mail("a", |_| true).letters[0].text, "Port it");
}

#[test]
fn a_landing_that_the_users_close_comes_too_late_for_is_reported() {
    for (by, notices) in [(By::User, 2), (By::Parent, 0)] {
        let mut team = team_of(Spec { repo: Some(Repo::default()), ..Spec::default() });
        team.checked_out("a", Checkout { head: "new".into(), added: 1, ..Checkout::default() });
        team.interrupt("a", By::Parent, 0).unwrap();
        wind_up(&mut team, "a");
        team.land("a", "main".into(), message("land", By::User), 0).unwrap();
        team.checked("a", step(&team, "a"), Check::Passed(None), 0);
        let landing = step(&team, "a");
        team.close("a", false, by, 0).unwrap();
        team.landed("a", landing, Landing::Landed, 0);
        let letters = team.mail(ROOT, |_| true).letters;
        assert_eq!(letters.len(), notices);
        letters.last().iter().for_each(|letter| says(&letter.text, &["landed"]));
    }
}

#[test]
fn a_message_that_crosses_the_users_stop_does_not_undo_it() {
    let mut team = team_of(Spec::default());
    team.interrupt("a", By::User, 0).unwrap();
    says(&team.send("a", message("steer", By::Parent), 0).unwrap_err(), &["user has just stopped"]);
    wind_up(&mut team, "a");
    assert_eq!(state(&team, "a"), "stopped");
    says(&team.watch(monitor("a"), 0).unwrap_err(), &["stopped"]);
}

#[test]
fn a_restart_of_the_daemon_refills_no_time() {
    let mut team = team_of(Spec { max_minutes: Some(10.0), ..Spec::default() });
    team.turned("a", turn(0.0, Some("x")), 9 * MINUTE);
    team.recover(30 * MINUTE);
    assert_eq!(team.advance(30 * MINUTE), Some(31 * MINUTE));
}

#[test]
fn a_late_turn_neither_refunds_nor_stops_a_finished_worker() {
    let mut team = team_of(Spec { max_cost_usd: Some(2.0), ..verifying() });
    team.turned("a", turn(3.0, None), 0);
    rest(&mut team, "a", Stop::Stop);
    team.turned("a", turn(1.0, Some("x")), 0);
    assert_eq!((state(&team, "a"), team.cost()), ("checking", 3.0));
}

#[test]
fn mail_buys_no_request_beyond_the_budget() {
    let mut team = team_of(Spec { max_cost_usd: Some(2.0), ..Spec::default() });
    team.turned("a", turn(2.0, None), 0);
    team.send("a", message("more", By::Parent), 0).unwrap();
    team.advance(0);
    assert_eq!(state(&team, "a"), "stopping");
}

#[test]
fn one_call_with_one_result_six_times_stops_a_worker() {
    let mut team = team_of(Spec::default());
    for _ in 0..6 {
        assert_eq!(state(&team, "a"), "working");
        team.turned("a", turn(0.0, Some("x")), 0);
    }
    says(&team.detail(&team.workers[0], 0), &["repeated one call"]);
}

#[test]
fn a_check_does_not_vouch_for_later_work() {
    let mut team = team_of(verifying());
    rest(&mut team, "a", Stop::Stop);
    team.send("a", message("more", By::Parent), 0).unwrap();
    team.checked("a", step(&team, "a"), Check::Passed(Some(String::new())), 0);
    assert_eq!((&team.workers[0].phase, team.workers[0].verified), (&Phase::Queued, false));
}

#[test]
fn giving_up_a_question_leaves_other_workers_their_answers() {
    let mut team = team_of(Spec::default());
    start(&mut team, "b", ROOT, Spec::default());
    ask(&mut team, "a", None);
    team.delivered(ROOT, &[team.letters.last().unwrap().id.clone()]);
    team.send("a", message("reply", By::Parent), 0).unwrap();
    team.create(worker("below", "a", Spec::default()), 0).unwrap();
    team.advance(0);
    team.unask("b", "call_0", 0);
    assert_eq!(team.answer_to("a", "call_0").unwrap().text, "yes");
}

#[test]
fn only_the_user_answers_a_dialog() {
    let mut team = team_of(Spec::default());
    ask(&mut team, "a", Some(Dialog::Confirm));
    assert!(team.letters.is_empty());
    says(&team.send("a", message("model", By::Parent), 0).unwrap_err(), &["only the user"]);
    team.send("a", message("user", By::User), 0).unwrap();
    team.advance(0);
    assert_eq!(team.answer_to("a", "call_0").unwrap().text, "yes");
    assert!(team.mail("a", |_| true).letters.is_empty());
}

#[test]
fn monitor_lines_are_read_only_when_they_are_json_with_a_known_key() {
    let read = |line| match MonitorLine::read(line) {
        Some(MonitorLine::Signal(words)) => words,
        Some(MonitorLine::Progress(progress)) => format!("{:?} {}", progress.percent(), progress.message),
        None => "-".into(),
    };
    for (line, meaning) in [
        (r#"{"monitorOutcome":{"status":"ok","message":"up\nnow"}}"#, "ok: up now"),
        ("\x1b[32m{\"monitorOutcome\":\"ok\"}\x1b[0m\r", "ok"),
        (r#"{"progress":{"current":1,"total":4,"message":"linking"}}"#, "Some(25) linking"),
        (r#"{"progress":{"current":9,"total":4}}"#, "Some(100) "),
        (r#"{"progress":{"current":1,"total":0}}"#, "None "),
        (r#"{"progress":3}"#, "-"),
        (r#"saw "monitorOutcome" go by"#, "-"),
        (r#"["monitorOutcome"]"#, "-"),
    ] {
        assert_eq!(read(line), meaning, "{line}");
    }
}

#[test]
fn a_monitor_wakes_its_owner_a_bounded_number_of_times_with_the_owners_notes() {
    let mut team = Team::default();
    team.watch(monitor(ROOT), 0).unwrap();
    says(&team.unwatch("stranger", "1").unwrap_err(), &["not yours"]);
    (0..100).for_each(|_| team.monitor_signalled("1", "signalled", 0));
    (0..2).for_each(|_| team.monitor_ended("1", MonitorEnd { success: false, cause: "exited 2".into() }, 0));
    assert_eq!(team.letters.len(), 21);
    says(&team.letters[0].text, &["Look"]);
    says(&team.letters[20].text, &["exited 2", "Tidy"]);
}

#[test]
fn a_second_death_is_told_even_if_the_receipt_for_the_first_was_lost() {
    let mut team = team_of(Spec::default());
    let id = team.workers[0].id.clone();
    let mut told = Vec::new();
    for pid in [1, 2] {
        team.attached(&id, Some(kelpie_agents::team::Process { pid, started: 0, start_id: None }), 0);
        team.record_process_exit(&id, kelpie_agents::team::ProcessExit::new("killed"), 0);
        team.advance(10_000);
        let notes = team.letters.iter().filter(|letter| letter.text.contains("has been restarted"));
        told.extend(notes.map(|letter| letter.id.clone()));
    }
    assert!(told.len() == 2 && told[0] != told[1], "{told:?}");
}

#[test]
fn an_empty_answer_is_asked_for_once_and_is_never_a_success() {
    for (second, outcome) in [("My report", "done"), (" \n", "incomplete")] {
        let mut team = team_of(Spec::default());
        team.rested("a", Answer { text: String::new(), ..answer(Stop::Stop) }, 0);
        assert_eq!(state(&team, "a"), "working");
        says(&team.letters[0].text, &["Your answer was empty"]);
        read_mail(&mut team, "a");
        team.rested("a", Answer { text: second.into(), ..answer(Stop::Stop) }, 0);
        wind_up(&mut team, "a");
        assert_eq!(state(&team, "a"), outcome);
    }
}

#[test]
fn a_worker_whose_monitor_never_reports_is_told_why_it_is_waiting() {
    let mut team = team_of(Spec::default());
    team.watch(monitor("a"), 0).unwrap();
    rest(&mut team, "a", Stop::Stop);
    assert_eq!((team.advance(1), state(&team, "a")), (Some(10 * MINUTE), "waiting"));
    team.advance(10 * MINUTE);
    assert_eq!(state(&team, "a"), "working");
    says(&team.letters[0].text, &["MonitorStop"]);
    rest(&mut team, "a", Stop::Stop);
    assert_eq!((team.advance(30 * MINUTE), state(&team, "a")), (None, "waiting"));
}

#[test]
fn a_message_that_follows_an_order_to_land_is_not_covered_by_it() {
    let mut team = Team::default();
    team.create(worker("a", ROOT, Spec { repo: Some(Repo::default()), ..Spec::default() }), 0).unwrap();
    team.checked_out("a", Checkout { head: "work".into(), ..Checkout::default() });
    team.advance(0);
    let pass = |team: &mut Team| team.checked("a", step(team, "a"), Check::Passed(None), 0);
    rest(&mut team, "a", Stop::Stop);
    pass(&mut team);
    team.land("a", "main".into(), message("land", By::Parent), 0).unwrap();
    team.send("a", message("more", By::Parent), 0).unwrap();
    pass(&mut team);
    assert_eq!(state(&team, "a"), "landing");
    assert_eq!(team.worker("a").unwrap().worked_at(MINUTE), 0, "a place in the queue costs it no time");
    team.landed("a", step(&team, "a"), Landing::Landed, 0);
    team.advance(0);
    rest(&mut team, "a", Stop::Stop);
    pass(&mut team);
    assert_eq!(state(&team, "a"), "done");
}

#[test]
fn after_an_hour_a_question_is_given_up_and_a_dialog_stops_its_worker() {
    for (dialog, then) in [(None, "working"), (Some(Dialog::Confirm), "stopping")] {
        let mut team = team_of(Spec::default());
        ask(&mut team, "a", dialog);
        assert_eq!((team.advance(60 * MINUTE - 1), state(&team, "a")), (Some(60 * MINUTE), "asking"));
        team.advance(60 * MINUTE);
        assert_eq!(state(&team, "a"), then);
        assert_eq!(team.answer_to("a", "call_0").is_some(), then == "working");
    }
}
