use super::scene::*;
use crate::support::terminal::*;
use crate::support::*;

#[test]
fn the_agents_screen_shows_a_workers_words_diff_and_checks_and_gives_it_orders() {
    let (world, pi) = busy(json!({}), 100, 32);
    // Its leaving moves the other rows.
    pi.sees_no("✓ usage");
    pi.click("upper  repair");
    row(&pi, &["› ↻ upper"]);
    pi.sees("→ write upper.sh");
    pi.click("Diff");
    pi.sees("+word=$1");
    pi.press("\t");
    pi.sees("│ expected DOG, got dog");
    pi.press("l");
    pi.sees("│ ✗ upper is repairing");
    pi.press("\t");
    pi.sees_no("│ ✗ upper");
    world.open("repair");
    pi.when("the transcript growing", |text| text.matches("→ write upper.sh").count() == 2);
    row(&pi, &["› ✓ upper", "landed"]);

    pi.press(&format!("k{ENTER}"));
    pi.sees("rev asks: Reverse");
    pi.sees_no("↑/↓ select");
    pi.submit("By grapheme.");
    row(&pi, &["│", "By grapheme."]);
    pi.press("jj\t");
    pi.sees("diff --git a/README.md");
    pi.wheel("diff --git a/README.md", 3);
    pi.sees_no("diff --git a/README.md");
    pi.press("i");
    row(&pi, &["› ■ docs", "stopped"]);
    pi.press("x");
    pi.sees("Close docs?");
    pi.press(ENTER);
    row(&pi, &["› – docs", "closed"]);
    leave(&pi);

    pi.submit("/works");
    pi.sees("↑/↓ select");
    pi.click("[delegate] Print the usage");
    row(&pi, &["› ✓ usage"]);
}

#[test]
fn a_delegate_is_reached_steered_and_landed_by_keyboard_in_regular_mode() {
    let world = mode("regular");
    let pi = Terminal::pi(&world, &[], 80, 24);
    pi.submit("/agents");
    pi.sees("No workers yet");
    pi.press(ESC);
    pi.sees_no("No workers yet");
    let steps = [bash("printf '\\033]0;obeyed\\007sown' | tee seed.txt"), say("Sown.")];
    pi.play([create("sower", steps, json!({ "worktree": true }))]);
    world.parent_hears("Sown.");
    pi.submit("/works");
    pi.sees("↑/↓ select");
    pi.press("jd");
    pi.sees("│ Sown.");
    pi.press("s");
    pi.sees("Message to sower");
    pi.submit(&script([say("Watered.")]));
    pi.sees("│ Watered.");
    row(&pi, &["› ✓ sower", "done"]);
    pi.press("\t");
    pi.sees("+sown");
    pi.press("l");
    pi.sees("Land sower (done)?");
    pi.press(ENTER);
    row(&pi, &["› ✓ sower", "landed"]);
    assert!(world.repo.join("seed.txt").exists());
    leave(&pi);
    pi.submit("/works-panel delegate T1");
    row(&pi, &["› ✓ sower"]);
    assert!(!pi.written().contains("\x1b]0;obeyed"));
}
