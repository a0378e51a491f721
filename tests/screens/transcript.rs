use super::scene::*;
use crate::support::terminal::*;
use crate::support::*;

const EXPAND: &str = "\x0f";

#[track_caller]
fn sees_it_in_brief(pi: &Terminal) {
    row(pi, &["● AgentCreate scout · Job scout"]);
    row(pi, &["✗ AgentStatus nobody"]);
    row(pi, &["◆ scout (T1): done"]);
    pi.sees_no("All clear.");
}

#[test]
fn calls_and_notices_are_brief_until_expanded_also_after_a_reload_or_a_resume() {
    let world = World::new();
    let mut pi = Terminal::pi(&world, &[], 200, 60);
    let scout = create("scout", [say("All clear.")], json!({}));
    pi.play([scout, call("AgentStatus", json!({ "agent": "nobody" }))]);
    sees_it_in_brief(&pi);
    pi.press(EXPAND);
    pi.sees("All clear.");
    pi.sees("assignment: Job scout");
    pi.press(EXPAND);
    sees_it_in_brief(&pi);
    pi.when("the answer to the notice", |text| text.rsplit("◆ scout").next().unwrap().contains("Noted."));
    pi.rests();
    pi.submit("/reload");
    pi.sees("Reloaded");
    sees_it_in_brief(&pi);
    pi.submit("/quit");
    assert!(pi.exit().success());
    sees_it_in_brief(&Terminal::pi(&world, &["--continue"], 200, 60));
}
