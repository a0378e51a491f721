//! What each tracking mode offers and says.

use kelpie_agents::guidance::{guidance, offered_tools};
use kelpie_agents::profile::Profile;
use kelpie_agents::roles::Roles;
use kelpie_agents::settings::Tracking;
use kelpie_agents::team::Worker;
use serde_json::json;

use crate::support::{Session, says};

fn told(tracking: Tracking, skill: bool, worker: Option<&Worker>) -> String {
    let commands = skill.then(|| "skill:implement".into()).into_iter().collect();
    let profile = Profile { tools: offered_tools(tracking, false, worker), commands, ..Profile::default() };
    guidance(tracking, &profile, &Roles::new([]), worker)
}

#[test]
fn each_mode_explains_only_its_own_lists() {
    let topics = ["Use task_list", "spans requests", "Track every request", "owner: self", "`implement`"];
    for (tracking, skill, covered) in [
        (Tracking::Both, false, [true, true, false, true, false]),
        (Tracking::Works, false, [false, false, true, true, false]),
        (Tracking::Works, true, [false, false, true, true, true]),
        (Tracking::Tasks, true, [true, false, false, false, false]),
        (Tracking::Off, true, [false; 5]),
    ] {
        let text = told(tracking, skill, None);
        assert_eq!(topics.map(|topic| text.contains(topic)), covered, "{tracking:?}");
    }
}

#[test]
fn guidance_states_the_discipline() {
    says(
        &told(Tracking::Both, false, None),
        &["three or more", "first action", "exact commands", "verified", "reconcile"],
    );
    let works = told(Tracking::Works, true, None);
    says(&works, &["however small", "blocked", "5-10", "/ask", "PI_SESSION_ID", "var/<sessionId>/<workId>/<taskId>/"]);
}

#[test]
fn there_is_none_for_inactive_tools() {
    let tools = ["read", "WorkList", "TodoList"].map(String::from).to_vec();
    assert_eq!(guidance(Tracking::Both, &Profile { tools, ..Profile::default() }, &Roles::new([]), None), "");
}

#[test]
fn a_worker_has_its_own_lists_under_any_role_and_no_more_than_its_parent() {
    let mut session = Session::new();
    session.ok("AgentCreate", json!({ "assignment": "Look", "role": "scout" }));
    let scout = session.team.workers[0].clone();
    says(&told(Tracking::Works, false, Some(&scout)), &["in your own session", "You are a scout"]);
    assert!(!scout.spec.tools.iter().any(|tool| ["bash", "edit", "AgentCreate"].contains(&tool.as_str())));
    session.profile.tools = vec!["read".into()];
    session.ok("AgentCreate", json!({ "assignment": "Look", "role": "reviewer" }));
    assert_eq!(session.team.workers[1].spec.tools, ["read", "task_list", "AgentAsk"]);
    session.refuses("AgentCreate", json!({ "assignment": "Go", "verify": "make" }), &["bash"]);
}
