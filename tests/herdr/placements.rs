//! One set of delegation scenarios, run headless and in panes.

use super::*;

macro_rules! in_both_placements {
    ($($scenario:ident),* $(,)?) => {
        mod headless {
            $(#[test]
            fn $scenario() {
                let world = super::World::new();
                super::$scenario(&world);
                assert!(world.workers().iter().all(|worker| worker.spec.herdr.is_none()));
            })*
        }

        mod in_panes {
            $(#[test]
            fn $scenario() {
                let (world, herdr) = super::inside(super::Kind::Replaying.or_real());
                super::$scenario(&world);
                let panes: Vec<_> = world.workers().iter().map(|worker| worker.pane.clone().unwrap()).collect();
                assert!(panes.iter().all(|pane| herdr.pane(&pane.id)["terminal_id"] == *pane.terminal));
                assert_eq!(herdr.panes().len(), panes.len() + 1);
            })*
        }
    };
}

in_both_placements!(
    a_worker_asks_is_steered_interrupted_and_resumed_within_its_budget,
    work_is_verified_repaired_and_landed,
    a_worker_waits_for_its_own_and_their_cost_is_counted,
    a_worker_outlives_its_pi_and_the_daemon,
    awkward_results_arrive_and_errors_are_no_success,
    an_interrupt_and_a_message_in_one_breath_redirect_a_worker,
    a_resumed_reviewer_sees_its_predecessors_newer_work,
    a_message_that_follows_a_final_answer_asks_for_the_whole_report,
);

fn send(pi: &mut Pi, name: &str, steps: impl IntoIterator<Item = Step>) -> String {
    pi.call("AgentSend", json!({ "agent": name, "message": script(steps) }))
}

fn a_worker_asks_is_steered_interrupted_and_resumed_within_its_budget(world: &World) {
    let mut pi = world.pi();
    let ask = call("AgentAsk", json!({ "question": "Which colour?" }));
    pi.play([create("one", [ask, after("steered", bash("true"))], json!({ "maxCostUsd": 0.045 }))]);
    world.parent_hears("one asks: Which colour?");
    assert_has(pi.call("AgentSend", json!({ "agent": "one", "message": "Mauve" })), "delivered");
    assert_eq!(world.request_of("one", 2).said(&["tool"]), ["Mauve"]);

    assert_has(send(&mut pi, "one", [bash("sleep 611")]), "has not read it yet");
    world.open("steered");
    until("its command", || !world.running("sleep 611").is_empty());
    assert_has(pi.call("AgentInterrupt", json!({ "agent": "one" })), "stopped");
    assert_eq!(world.running("sleep 611"), []);

    let before = world.requests_of("one").len();
    assert_has(send(&mut pi, "one", (0..9).map(|n| bash(&format!("echo {n}")))), "delivered");
    world.parent_hears("it reached its maxCostUsd");
    let requests = world.requests_of("one");
    assert_eq!(requests.len() - before, 5);
    assert_has(requests[before].heard(), "Mauve");
}

fn work_is_verified_repaired_and_landed(world: &World) {
    let mut pi = world.pi();
    let steps = [bash("echo bad > a.txt"), say("Done"), bash("echo good > a.txt"), say("MENDED")];
    pi.play([create("one", steps, json!({ "land": true, "verify": "cat a.txt; grep -q good a.txt" }))]);
    assert_has(world.parent_hears("one (T1): landed"), "MENDED");
    assert_has(world.request_of("one", 3).heard(), "Repair 1 of 2");
    assert_eq!(world.git(&["show", "main:a.txt"]), "good");
    assert_eq!(world.git(&["status", "--porcelain"]), "");
}

fn a_worker_waits_for_its_own_and_their_cost_is_counted(world: &World) {
    let mut pi = world.pi();
    pi.play([create("lead", [busy("inner"), say("Waiting"), say("ALL-IN")], json!({}))]);
    world.worker("lead", "waiting");
    world.open("go");
    assert_has(world.parent_hears("ALL-IN"), "$0.04)");
    assert_has(world.request_of("lead", 3).heard(), "FINISHED");
    pi.wait_idle();
    let total = pi.ask("get_session_stats", json!({}))["cost"].as_f64().unwrap();
    assert!((total - 0.07).abs() < 1e-9, "three answers of the parent and four of workers cost {total}");
}

fn a_worker_outlives_its_pi_and_the_daemon(world: &World) {
    let mut pi = world.pi();
    pi.play([create("one", [bash("sleep 612"), after("go", say("SURVIVED"))], json!({}))]);
    until("its command", || !world.running("sleep 612").is_empty());
    kill(world.worker("one", "working").process.unwrap());
    assert_has(world.request_of("one", 2).heard(), "has been restarted");
    assert_eq!(world.running("sleep 612"), []);
    kill(world.daemon());
    world.open("go");
    assert_has(world.parent_hears("SURVIVED"), "restarted: 1 time");
}

fn awkward_results_arrive_and_errors_are_no_success(world: &World) {
    let mut pi = world.pi();
    pi.play([create("one", [say("LEFT\u{2028}RIGHT")], json!({}))]);
    assert_has(world.parent_hears("LEFT"), "RIGHT");
    send(&mut pi, "one", [Step::Refuse(401, "The key is wrong".into())]);
    assert_has(world.parent_hears("The key is wrong"), "one (T1): failed");
    send(&mut pi, "one", [Step::Cut("HALF-SAID".into())]);
    assert_has(world.parent_hears("HALF-SAID"), "one (T1): incomplete");
}

fn an_interrupt_and_a_message_in_one_breath_redirect_a_worker(world: &World) {
    let mut pi = world.pi();
    pi.play([busy("one")]);
    world.request_of("one", 1);
    let instead = json!({ "agent": "one", "message": script([say("REDIRECTED")]) });
    pi.play([together([call("AgentInterrupt", json!({ "agent": "one" })), call("AgentSend", instead)])]);
    world.parent_hears("REDIRECTED");
}

fn a_resumed_reviewer_sees_its_predecessors_newer_work(world: &World) {
    let mut pi = world.pi();
    let write = |name: &str, words: &str| [bash(&format!("echo {words} > {name}")), say(&format!("{name} {words}"))];
    pi.play([together([
        create("apart", write("apart", "buggy"), json!({ "worktree": true })),
        create("lands", write("lands", "buggy"), json!({ "land": true })),
        create("reviewer", [say("TWO-BUGS")], json!({ "after": ["apart", "lands"] })),
    ])]);
    world.parent_hears("TWO-BUGS");
    for name in ["apart", "lands"] {
        send(&mut pi, name, write(name, "mended"));
        world.parent_hears(&format!("{name} mended"));
    }
    send(&mut pi, "reviewer", [bash("cat apart lands")]);
    assert_eq!(world.request_of("reviewer", 3).said(&["tool"]), ["mended\nmended\n"]);
    world.worker("reviewer", "done");
}

fn a_message_that_follows_a_final_answer_asks_for_the_whole_report(world: &World) {
    let mut pi = world.pi();
    pi.play([busy("one")]);
    assert!(!world.request_of("one", 1).heard().contains("end with a complete report"));
    pi.call("AgentSend", json!({ "agent": "one", "message": "Edit nothing." }));
    world.open("go");
    assert_has(world.request_of("one", 2).heard(), "end with a complete report");
}
