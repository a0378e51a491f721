//! From Pi's screens to a worker's pane.

use super::*;
use crate::support::terminal::{DOWN, ESC, Terminal};

#[test]
fn keys_a_command_and_a_click_each_focus_the_pane() {
    let (world, herdr) = inside(Kind::Replaying.or_real());
    world.configure(json!({ "tuiMode": "fullscreen" })).unwrap();
    let pi = Terminal::pi(&world, &[], 120, 40);
    let progress = r#"echo '{"progress":{"current":3,"total":4,"message":"warming"}}'; sleep 651"#;
    pi.play([together([busy("one"), call("MonitorCreate", json!({ "command": progress, "description": "server" }))])]);
    let pane = pane_of(&world, "one");
    pi.sees("Noted.");
    pi.when("the monitor's progress", |text| text.contains("75%") && text.contains("warming"));
    let arrives = || {
        until("its pane on view", || herdr.focused() == pane.id);
        herdr.call("tab.focus", json!({ "tab_id": herdr.pane(&herdr.parent)["tab_id"] }));
        assert_eq!(herdr.focused(), herdr.parent);
    };

    pi.submit("/works-panel delegate T1");
    arrives();

    pi.submit("/agents");
    pi.sees("d pane");
    pi.press("d");
    arrives();
    pi.press(ESC);
    pi.sees_no("d pane");

    pi.submit("/works");
    pi.sees("d delegate");
    pi.press(DOWN);
    pi.press("d");
    arrives();
    let (x, y) = pi.find("[delegate]");
    assert!(pi.screen().cell(y, x).unwrap().underline());
    pi.click("[delegate]");
    arrives();
    pi.press(ESC);
    pi.sees_no("d delegate");

    pi.play([
        call("TodoUpdate", json!({ "taskId": "T1", "taskInfo": "owner: delegate\nherdr-pane: w9:p9" })),
        say("RELINKED"),
    ]);
    pi.sees("RELINKED");
    pi.submit("/works-panel delegate T1");
    pi.sees("pane w9:p9 not found");
}

#[test]
fn after_esc_a_monitor_waits_for_the_next_prompt() {
    let world = World::new();
    let pi = Terminal::pi(&world, &[], 100, 30);
    let command = "until [ -e ~/a ]; do sleep 0.05; done; no-such-program";
    pi.play([call("MonitorCreate", json!({ "command": command, "description": "missing" })), bash("sleep 652")]);
    until("its command", || !world.running("sleep 652").is_empty());
    pi.press(ESC);
    until("the abort", || world.running("sleep 652").is_empty());
    pi.rests();
    world.write("a", "");
    pi.sees("status 127");
    let before = world.parent_requests().len();
    assert!(!world.parent_requests()[before - 1].heard().contains("status 127"));
    pi.play([say("HEARD")]);
    pi.sees("HEARD");
    let requests = world.parent_requests();
    assert_eq!((requests.len() - before, requests[before].heard().matches("status 127").count()), (1, 1));
}
