use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;

use super::scene::*;
use crate::support::terminal::*;
use crate::support::*;

#[test]
fn every_key_of_the_task_dashboard_edits_the_list_that_the_model_reads() {
    for name in ["fullscreen", "regular"] {
        let world = mode(name);
        let pi = Terminal::pi(&world, &[], 80, 24);
        pi.play([tasks(&[("Dig", "in_progress"), ("Sow", "pending"), ("Reap", "pending")]), say("Planned.")]);
        pi.sees("Planned.");
        pi.submit("/tasks");
        row(&pi, &["› ▸ Dig"]);
        for (keys, expected) in [
            (" ", ["› ✓ Dig", "completed"]),
            (DOWN, ["› ▸ Sow", "in progress"]),
            ("b", ["› ! Sow", "blocked"]),
            ("jc", ["› – Reap", "cancelled"]),
            (UP, ["› ! Sow", "blocked"]),
        ] {
            pi.press(keys);
            row(&pi, &expected);
        }
        pi.press("p");
        pi.when("a new priority", |text| text.lines().any(|line| line.contains("! Sow") && !line.contains("medium")));
        pi.press("h");
        pi.sees_no("✓ Dig");
        pi.press("ha");
        pi.sees("Add a task");
        pi.submit("Thresh 麦");
        row(&pi, &["Thresh 麦", "medium"]);
        pi.press("e");
        pi.sees("Edit the task");
        pi.submit(" barley");
        row(&pi, &["› ! Sow barley"]);
        pi.press("kd");
        pi.sees("Delete \"Dig\"?");
        pi.press(ESC);
        row(&pi, &["› ✓ Dig"]);
        pi.press("d");
        pi.sees("Delete \"Dig\"?");
        pi.press(ENTER);
        pi.when("the list without Dig", |text| text.contains("advance") && !text.contains("✓ Dig"));
        pi.press(ESC);
        pi.sees_no("advance");
        pi.play([call("task_list", json!({})), say("Read.")]);
        assert_has(world.parent_hears("Thresh 麦"), "Sow barley");
        pi.sees("Read.");

        pi.submit("/tasks clear");
        pi.sees("Clear the list of 3 tasks?");
        pi.press(&format!("{DOWN}{ENTER}"));
        pi.sees_no("Clear the list");
        pi.submit("/tasks");
        pi.sees("advance");
        pi.press("X");
        pi.sees("Clear the list of 3 tasks?");
        pi.press(ENTER);
        pi.sees("No tasks yet.");
    }
}

#[test]
fn screens_take_the_users_keys_and_make_way_for_other_extensions_dialogs() {
    let world = World::new();
    let keys = json!({ "tui.select.down": "ctrl+n", "tui.select.cancel": "ctrl+g" });
    world.write(".pi/agent/keybindings.json", keys.to_string());
    let guard = r#"export default (pi) => pi.on("tool_call", async ({ toolName }, ctx) => {
        if (toolName === "bash" && !(await ctx.ui.confirm("Allow this command?", ""))) return { block: true };
    });"#;
    world.write(".pi/agent/extensions/guard.js", guard);
    let pi = Terminal::pi(&world, &[], 80, 24);
    pi.play([tasks(&[("Dig", "in_progress"), ("Sow", "pending")]), after("run", bash("touch allowed"))]);
    pi.sees("▸ Dig");
    pi.submit("/tasks");
    pi.sees("↑/ctrl+n select");
    pi.press("\x0e");
    pi.sees("› ○ Sow");
    world.open("run");
    pi.sees("Allow this command?");
    pi.press(ENTER);
    until("the command running", || world.repo.join("allowed").exists());
    pi.sees("› ○ Sow");
    pi.wheel("› ○ Sow", -1);
    pi.sees("› ▸ Dig");
    pi.press("\x07");
    pi.sees_no("ctrl+g close");
    pi.play([say("The editor has the keys again.")]);
    pi.sees("The editor has the keys again.");
}

#[test]
fn what_is_typed_right_after_closing_a_screen_reaches_the_editor() {
    let world = World::new();
    let pi = Terminal::pi(&world, &[], 80, 24);
    pi.play([tasks(&[("Dig", "in_progress")]), work("Farm"), say("Planned.")]);
    pi.sees("Planned.");
    pi.submit("/tasks");
    pi.sees("› ▸ Dig");
    pi.press("q\x1b[200~/works\x1b[201~\r");
    pi.sees("details");
    pi.press(&format!("{ESC}and then sow"));
    pi.sees("and then sow");
    row(&pi, &["▸ Dig", "tasks 0/1"]);
}

#[test]
fn a_daemon_that_dies_or_hangs_under_a_screen_gives_the_editor_back() {
    let world = World::new();
    let pi = Terminal::pi(&world, &[], 80, 24);
    pi.play([tasks(&[("Dig", "in_progress")]), say("Planned.")]);
    pi.sees("Planned.");
    pi.submit("/tasks");
    pi.sees("› ▸ Dig");
    kill(world.daemon());
    row(&pi, &["▸ Dig", "tasks 0/1"]);

    pi.submit("/tasks");
    pi.sees("› ▸ Dig");
    let daemon = Pid::from_raw(world.daemon().pid as i32);
    signal::kill(daemon, Signal::SIGSTOP).unwrap();
    pi.press(ESC);
    pi.sees_no("› ▸ Dig");
    pi.press("still typing");
    pi.sees("still typing");
    signal::kill(daemon, Signal::SIGCONT).unwrap();
    row(&pi, &["▸ Dig", "tasks 0/1"]);
}
