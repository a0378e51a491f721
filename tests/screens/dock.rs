use super::scene::*;
use crate::support::terminal::*;
use crate::support::*;

/// From its header to the editor's border.
fn dock(text: &str) -> Vec<&str> {
    let rows = text.lines().skip_while(|line| !line.contains("Active work"));
    rows.take_while(|line| !line.starts_with('─')).collect()
}

/// A `git` that counts each `status`, and holds or fails it while a file says so.
fn watch_git(world: &mut World) {
    let real = world.run("sh", &["-c", "command -v git"]).unwrap();
    let script = format!(
        r#"case " $* " in *" status "*)
            echo >> "$HOME/polls"
            while [ -e "$HOME/hold" ]; do sleep 0.02; done
            [ -e "$HOME/fail" ] && exit 1
        esac
        exec '{real}' "$@""#
    );
    install(world, "git", &script);
}

fn let_git_poll(world: &World, times: usize) {
    let before = read(world, "polls").len();
    until("Git being polled", || read(world, "polls").len() >= before + times);
}

#[test]
fn the_dock_puts_questions_first_and_a_mention_answers_without_the_parent() {
    for mode in ["fullscreen", "regular"] {
        let (world, mut pi) = busy(json!({ "tuiMode": mode }), 100, 40);
        row(&pi, &["Active work · 1/5 landed · 1 needs you · git main · clean", "$0."]);
        row(&pi, &["● docs", "write README.md", "40%", "+24 -1"]);
        let starts = [" Active", " ? rev ", " ↻ upper ", " ● docs ", " ○ shout ", " ▸ Write the release"];
        pi.when("one row for each worker and its todo, the most urgent first", |text| {
            let rows = dock(text);
            rows.len() == starts.len() && rows.iter().zip(starts).all(|(row, start)| row.starts_with(start))
        });
        pi.resize(60, 20);
        pi.when("a lower dock", |text| dock(text).len() == 5 && text.contains("+ 2 more workers"));
        pi.resize(100, 40);

        world.write("repo/review.txt", "");
        pi.press("@re");
        row(&pi, &["rev", "worker, asking"]);
        pi.sees("review.txt");
        pi.press("\t");
        pi.sees_no("worker, asking");
        pi.press("By grapheme.\r");
        pi.sees("Sent to rev.");
        assert!(world.model.requests().iter().all(|it| it.is_worker() || !it.heard().contains("@rev")));
        let is_told = |it: &std::sync::Arc<Request>| it.is_worker() && it.heard().contains("By grapheme.");
        until("the answer arriving", || world.model.requests().iter().any(is_told));
        pi.sees_no("needs you");
        pi.submit("@review.txt is a file");
        world.parent_hears("@review.txt is a file");

        pi.submit("/quit");
        assert!(pi.exit().success() && pi.is_restored());
        row(&pi, &["Kelpie:", "workers still running", "kelpie top"]);
        assert_eq!(pi.written().matches("still running").count(), 1);
    }
}

#[test]
fn the_git_label_follows_the_repository_and_an_idle_dock_draws_nothing() {
    let mut world = World::new();
    watch_git(&mut world);
    let hold = world.write("hold", "");
    let pi = Terminal::pi(&world, &[], 80, 24);
    assert!(!pi.text().contains("Active work"));
    pi.play([tasks(&[("Sweep", "in_progress")]), say("Planned.")]);
    pi.sees("git loading…");
    let fail = world.write("fail", "");
    std::fs::remove_file(hold).unwrap();
    pi.sees("git unavailable");
    std::fs::remove_file(fail).unwrap();
    pi.sees("git main · clean");
    world.write("repo/new.txt", "");
    world.write("repo/README.md", "changed");
    pi.sees("git main · S0 U1 ?1");

    let_git_poll(&world, 1);
    let drawn = pi.bytes_written();
    world.write("fail", "");
    let_git_poll(&world, 3);
    assert_eq!(pi.bytes_written(), drawn, "neither time nor a failed reading changes anything");

    pi.play([tasks(&[("Sweep", "completed")])]);
    row(&pi, &["✓ Sweep", "tasks 1/1"]);
    pi.sees_no("Active work");
}

#[test]
fn awkward_names_and_sizes_and_a_new_session_during_a_refresh_leave_pi_running() {
    const SCRAPS: [&str; 8] =
        ["日本語", "👩‍👩‍👧🇳🇿❤️", "a\tb", "c\nd", "\x1b[35;5mred", "\x1b]0;obeyed\x07", "ｶﾞक्षि", "\u{202e}\u{9b}2J"];
    // Regular mode is the one that ends on a line that is too wide.
    let mut world = mode("regular");
    watch_git(&mut world);
    let mut pi = Terminal::pi(&world, &[], 200, 50);
    let names: Vec<_> = (0..40).map(|n| format!("n{n} {}", SCRAPS[n % 8].repeat(1 + n / 4))).collect();
    let listed: Vec<_> = names.iter().map(|name| (name.as_str(), "in_progress")).collect();
    let todos = together(names.iter().map(|name| todo(name, name)));
    pi.play([tasks(&listed), work(&SCRAPS.concat()), todos, say("Listed.")]);
    pi.sees("Listed.");
    for (command, mark) in [("/works-panel widget", "0/1 works"), ("/tasks", "advance"), ("/works", "details")] {
        pi.submit(command);
        pi.sees(mark);
        for columns in [2, 3, 7, 19, 41, 89, 133, 200] {
            let redraws = || pi.written().matches("\x1b[2J").count();
            let before = redraws();
            pi.resize(columns, 50);
            until("a redraw", || redraws() > before);
        }
        pi.sees(mark);
        if !command.contains("panel") {
            leave(&pi);
        }
    }
    let hold = world.write("hold", "");
    let_git_poll(&world, 1);
    pi.submit("/new");
    pi.sees("New session started");
    pi.sees_no("Active work");
    std::fs::remove_file(hold).unwrap();
    pi.play([tasks(&[("Afresh", "in_progress")])]);
    row(&pi, &["▸ Afresh", "tasks 0/1"]);
    pi.sees("git main · clean");
    pi.submit("/quit");
    assert!(pi.exit().success());
    for control in ["\x1b[35;5m", "\x1b]0;obeyed", "\u{202e}", "\u{9b}", "still running"] {
        assert!(!pi.written().contains(control), "{control:?} reached the terminal");
    }
}
