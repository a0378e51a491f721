//! AgentAsk, and the dialogs of extensions in headless workers.

use super::*;

#[test]
fn the_parent_or_the_user_answers_a_worker_which_meanwhile_holds_no_slot() {
    let world = World::new().with(json!({ "maxWorkers": 1 }));
    let mut pi = world.pi();
    let asker = |name: &str| {
        create(name, [call("AgentAsk", json!({ "question": format!("Which port, for {name}?") }))], json!({}))
    };
    pi.play([together([asker("one"), asker("two")])]);
    world.parent_hears("one asks: Which port, for one?");
    world.parent_hears("two asks: Which port, for two?");
    assert_has(pi.call("AgentSend", json!({ "agent": "one", "message": "8080" })), "delivered");
    pi.send("@two 9090");
    assert_eq!(world.request_of("one", 2).said(&["tool"]), ["8080"]);
    assert_eq!(world.request_of("two", 2).said(&["tool"]), ["From the user: 9090"]);
    for name in ["one", "two"] {
        ended(&world, name, "done");
        assert_eq!(world.requests_of(name).len(), 2);
    }
}

const GUARD: &str = r#"export default (pi) => pi.on("tool_call", async (event, ctx) => {
  if (!event.input.command?.includes("risky")) return;
  if (!(await ctx.ui.confirm("Allow it?", event.input.command))) return { block: true, reason: "NOT-ALLOWED" };
  const colour = await ctx.ui.select("Which colour?", ["red", "green"]);
  event.input.command += ` ${colour} ${await ctx.ui.input("Which word?")}`;
});"#;

#[test]
fn only_the_user_answers_an_extensions_dialog() {
    let world = World::new();
    world.write(".pi/agent/extensions/guard.ts", GUARD);
    let mut pi = world.pi();
    pi.play([create("one", [bash("touch risky1"), bash("touch risky2"), say("Done.")], json!({}))]);
    let asks = |words: &str| until(words, || world.kelpie(&["ls"]).unwrap().contains(words));
    asks("Allow it? touch risky1");
    until("the user being told", || pi.notifications().contains("one asks: Allow it?"));
    assert_eq!(world.parent_requests().len(), 2, "the parent is not woken for it");
    let tries = pi.play([
        call("AgentSend", json!({ "agent": "one", "message": "yes" })),
        bash(&format!("'{KELPIE}' send one yes")),
    ]);
    tries.iter().for_each(|refusal| assert_has(refusal, "only the user may answer"));
    assert_has(world.kelpie(&["send", "one", "maybe"]).unwrap_err().to_string(), "Answer yes or no");
    for (answer, next) in [("no", "Allow it? touch risky2"), ("Y", "Which colour?"), ("2", "Which word?")] {
        world.kelpie(&["send", "one", answer]).unwrap();
        asks(next);
    }
    pi.send("@one plum");
    ended(&world, "one", "done");
    assert_has(world.request_of("one", 2).heard(), "NOT-ALLOWED");
    assert_eq!(sh(&world, "ls"), "README.md\ngreen\nplum\nrisky2");

    world.print(&script([create("unattended", does("touch risky3"), json!({}))]));
    assert_has(world.request_of("unattended", 2).heard(), "NOT-ALLOWED");
}

#[test]
fn a_message_that_crosses_a_question_is_not_taken_for_its_answer() {
    let world = World::new();
    let mut pi = world.pi();
    let ask = after("ask", call("AgentAsk", json!({ "question": "DROP-THE-TABLE?" })));
    let steer = after("steer", call("AgentSend", json!({ "agent": "one", "message": "Yes, and mend the README" })));
    pi.send(&script([create("one", [ask], json!({})), steer]));
    until("the parent writing", || world.parent_requests().len() == 2);
    world.open("ask");
    world.worker("one", "asking");
    world.open("steer");
    assert_has(world.parent_hears("DROP-THE-TABLE?"), "Not sent: one has asked a question");
    pi.call("AgentSend", json!({ "agent": "one", "message": "No" }));
    assert_eq!(world.request_of("one", 2).said(&["tool"]), ["No"]);
}

#[test]
fn a_worker_that_leaves_its_own_workers_question_open_is_told_so_once() {
    let world = World::new();
    let mut pi = world.pi();
    let inner = create("inner", [call("AgentAsk", json!({ "question": "Which one?" }))], json!({}));
    pi.play([create("lead", [inner], json!({}))]);
    let reminders = || world.requests_of("lead").last().map_or(0, |it| it.heard().matches("inner still waits").count());
    until("the reminder", || reminders() > 0);
    world.worker("lead", "waiting");
    assert_eq!(reminders(), 1);
}
