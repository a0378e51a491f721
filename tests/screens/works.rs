use super::scene::*;
use crate::support::terminal::*;
use crate::support::*;

fn with_todos(world: &World, count: usize) -> Terminal {
    let pi = Terminal::pi(world, &[], 120, 30);
    let info: String = (1..=60).map(|line| format!("\nnote {line}.")).collect();
    let todos =
        (1..=count).map(|n| todo(&format!("Row {n}."), &format!("owner: self{}", if n == 1 { &info } else { "" })));
    pi.play([work("Harvest"), together(todos), say("Listed.")]);
    pi.sees("Listed.");
    pi
}

fn add_clipboard_and_editor(world: &mut World, script: &str) {
    install(world, "cursor", &format!("{script}\necho \"$PWD $*\" >> \"$HOME/opened\""));
    install(world, "wl-copy", &format!("{script}\ncat > \"$HOME/copied\""));
    world.sandbox.env.push(("WAYLAND_DISPLAY".into(), "none".into()));
}

#[test]
fn the_works_dashboard_pages_details_and_shows_how_copy_and_open_went() {
    let mut world = mode("regular");
    add_clipboard_and_editor(&mut world, "[ -e \"$HOME/broken\" ] && exit 3");
    let pi = with_todos(&world, 2);
    pi.submit("/works");
    row(&pi, &["Works", "git main · clean", "Copy Open Minimize"]);
    pi.press(&format!("{DOWN}{ENTER}"));
    row(&pi, &["› ", "[T1] [self] Row 1."]);
    pi.sees("note 1.");
    pi.press(&PAGE_DOWN.repeat(5));
    pi.sees("note 60.");
    pi.press(&PAGE_UP.repeat(5));
    pi.sees("note 1.");
    pi.press("d");
    pi.sees("│ ✗ T1 has no worker here");
    pi.press("o");
    until("the editor", || read(&world, "opened") == format!("{} .\n", world.repo.display()));
    // Elsewhere Pi writes to the system's clipboard itself, which is not a test's to touch.
    if cfg!(target_os = "linux") {
        pi.press("c");
        pi.sees("│ Copied the works");
        assert_has(read(&world, "copied"), "- [ ] [T2]");
        world.write("broken", "");
        pi.press("c");
        pi.sees("│ ✗ Cannot copy");
    }
    world.configure(json!({ "kelpie": { "openCommand": ["no-such-editor"] } })).unwrap();
    pi.press("m");
    row(&pi, &["1 work, 2 todos", "Maximize"]);
    pi.press("m");
    pi.sees("note 1.");
    leave(&pi);
    pi.submit("/reload");
    pi.sees("Reloaded");
    pi.submit("/works");
    pi.sees("Minimize");
    pi.press("o");
    row(&pi, &["│ ✗ Cannot open", "no-such-editor"]);
}

#[test]
fn the_panel_floats_scrolls_and_answers_clicks_while_the_editor_keeps_the_keys() {
    let mut world = World::new();
    add_clipboard_and_editor(&mut world, "");
    let pi = with_todos(&world, 20);
    pi.submit("/works-panel floating");
    pi.sees("9–21 of 21");
    pi.wheel("[T15] [self] Row 15. ", -20);
    pi.sees("1–13 of 21");
    pi.wheel("1–13 of 21", 20);
    pi.sees("9–21 of 21");
    pi.play([todo("The newest", "owner: self")]);
    pi.sees("10–22 of 22");
    pi.click("Open session");
    until("the session's folder", || read(&world, "opened").contains("/repo/var/"));
    pi.click("Open Minimize");
    until("the repository", || read(&world, "opened").ends_with("/repo .\n"));
    if cfg!(target_os = "linux") {
        pi.click("Copy Open");
        until("the copy", || read(&world, "copied").contains("The newest"));
    }
    pi.resize(89, 30);
    pi.sees_no("╭ Works");
    pi.resize(120, 30);
    pi.sees("10–22 of 22");
    pi.click("Minimize");
    pi.sees_no("10–22 of 22");

    pi.submit("/works-panel widget");
    until("the widget", || pi.find("Maximize").1 > 0);
    pi.resize(120, 50);
    pi.submit("/works-panel maximize");
    row(&pi, &["│ ◇ [W1] Harvest", "0/21 │    — │"]);
    pi.click("Minimize");
    pi.sees("Maximize");

    let next = Terminal::pi(&world, &[], 120, 30);
    next.play([work("Another")]);
    next.sees("Maximize");
    next.submit("/works-panel off");
    next.sees_no("Maximize");
    next.submit("/works-panel sideways");
    next.sees("/works-panel takes dock");
}
