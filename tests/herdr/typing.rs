//! The user at the keyboard of a worker's pane.

use super::*;

fn submit(herdr: &Herdr, pane: &Pane, line: &str) {
    herdr.type_in(&pane.id, &format!("\x1b[200~{line}\x1b[201~\r"));
}

/// A worker that has landed the file `name`, and whose pane is open.
fn landed(world: &World, pi: &mut Pi, name: &str) -> Pane {
    pi.play([create(name, [bash(&format!("touch {name}")), say("FIRST-ANSWER")], json!({ "land": true }))]);
    world.worker(name, "landed");
    world.parent_hears("FIRST-ANSWER");
    pane_of(world, name)
}

#[test]
fn a_prompt_to_a_finished_or_stopped_worker_runs_to_its_end_and_lands() {
    let (world, herdr) = inside(Kind::Replaying.or_real());
    let mut pi = world.pi();
    let pane = landed(&world, &mut pi, "one");
    submit(&herdr, &pane, &script([bash("touch two"), bash("touch three"), say("SECOND-ANSWER")]));
    assert_eq!(world.parent_hears("SECOND-ANSWER").matches("FIRST-ANSWER").count(), 1);
    assert_eq!(world.git(&["ls-tree", "--name-only", "main"]), "README.md\none\nthree\ntwo");

    submit(&herdr, &pane, &script([after("never", say(""))]));
    world.request_of("one", 6);
    herdr.type_in(&pane.id, terminal::ESC);
    world.parent_hears("Leave it stopped");
    submit(&herdr, &pane, &script([bash("touch four"), bash("touch five"), say("THIRD-ANSWER")]));
    assert_eq!(world.parent_hears("THIRD-ANSWER").matches("Leave it stopped").count(), 1);
    assert!(world.repo.join("five").exists());
}

#[test]
fn compacting_a_worker_at_work_does_not_stop_it() {
    compact_at_work(1);
}

#[test]
fn a_compaction_that_finds_nothing_to_do_does_not_stop_a_worker() {
    compact_at_work(20_000);
}

fn compact_at_work(kept_tokens: u32) {
    let mut world = World::with_brain(|request, _| {
        let is_told = request.heard().contains("The user ran /compact");
        (request.tools().is_empty() || is_told).then(|| Reply::text(if is_told { "WENT-ON" } else { "A summary." }))
    });
    let herdr = Herdr::around(&mut world);
    world.configure(json!({ "compaction": { "keepRecentTokens": kept_tokens } })).unwrap();
    let mut pi = world.pi();
    pi.play([create("one", [bash("true"), bash("echo more"), after("never", say(""))], json!({}))]);
    world.request_of("one", 3);
    submit(&herdr, &pane_of(&world, "one"), "/compact");
    assert!(!world.parent_hears("WENT-ON").contains("stopped"));
}

#[test]
fn what_the_user_edits_after_a_landing_is_not_called_landed_until_it_is() {
    let (world, herdr) = inside(Kind::Replaying.or_real());
    let mut pi = world.pi();
    let pane = landed(&world, &mut pi, "one");
    let folder = world.worker("one", "landed").folder();
    let make = |file: &str| {
        submit(&herdr, &pane, &format!("!touch {file}"));
        until("the file", || folder.join(file).exists());
    };
    make("early");
    assert_has(world.kelpie(&["land", "one"]).unwrap(), "Landed on main");
    make("late");
    assert_has(pi.call("AgentClose", json!({ "agent": "one" })), "edited after its work had landed");
    assert_has(world.kelpie(&["land", "one"]).unwrap(), "Landed on main");
    assert_eq!(world.git(&["ls-tree", "--name-only", "main"]), "README.md\nearly\nlate\none");
}

#[test]
fn a_landed_worktree_stays_under_a_pane_that_the_user_takes_or_that_herdr_may_bring_back() {
    let (world, mut herdr) = inside(Kind::Replaying.or_real());
    let mut pi = world.pi();
    let [taken, _] = ["taken", "lost"].map(|name| landed(&world, &mut pi, name));
    let left = |name| world.worker_when(name, |worker| worker.process.is_none());
    submit(&herdr, &taken, "/new");
    left("taken");
    herdr.stop();
    left("lost");
    let cleaned = world.kelpie(&["clean"]).unwrap();
    let removed: Vec<_> =
        cleaned.lines().filter_map(|line| line.strip_prefix("removed  ")?.split(':').next()).collect();
    assert_eq!(removed, ["taken", "lost"]);
}
