//! The parent is killed, quits, reloads, switches, or is opened twice.

use super::times_told;
use crate::support::*;

#[test]
fn work_lands_while_the_parent_is_dead_and_is_shown_on_resume_and_heard_once() {
    let world = World::new();
    let mut pi = world.pi();
    let lander = [after("go", bash("echo new > new.txt")), say("RESULT-lander")];
    pi.play([together([
        create("plain", [after("go", say("RESULT-plain"))], json!({})),
        create("lander", lander, json!({ "land": true, "verify": "test -f new.txt" })),
        create("last", [say("RESULT-last")], json!({ "after": ["lander"] })),
    ])]);
    let session = pi.session_file();
    pi.kill();
    world.open("go");
    world.worker("plain", "done");
    world.worker("last", "done");
    assert_eq!(world.git(&["show", "main:new.txt"]), "new");

    let asked = world.parent_requests().len();
    let mut pi = Pi::start(&world, &["--session", &session]);
    until("the results in the session", || times_told(&session, "RESULT-") == 3);
    pi.wait_idle();
    assert_eq!(world.parent_requests().len(), asked, "opening a session spends nothing");
    pi.kill();

    let mut pi = Pi::start(&world, &["--session", &session]);
    assert_has(pi.call("TodoList", json!({ "status": "completed" })), "3 of 3");
    let heard = world.parent_requests().last().unwrap().heard();
    for name in ["plain", "lander", "last"] {
        assert_eq!(heard.matches(&format!("RESULT-{name}")).count(), 1);
    }
}

#[test]
fn a_result_finds_its_session_after_a_reload_a_switch_and_a_quit() {
    let world = World::new();
    let reload = "export default (pi) => pi.registerCommand('again', { handler: (_, ctx) => ctx.reload() });";
    world.write(".pi/agent/extensions/again.js", reload);
    let mut pi = world.pi();
    for name in ["reloaded", "switched", "quit"] {
        pi.play([create(name, [after(name, say(&format!("RESULT-{name}")))], json!({}))]);
    }
    let session = pi.session_file();
    pi.send("/again");
    world.open("reloaded");
    world.parent_hears("RESULT-reloaded");
    pi.wait_idle();

    pi.ask("new_session", json!({}));
    assert_has(pi.notifications(), "2 workers still running");
    world.open("switched");
    world.worker("switched", "done");
    assert_has(pi.call("AgentStatus", json!({ "agent": "switched" })), "Your workers: none");
    pi.ask("switch_session", json!({ "sessionPath": session }));
    until("the second result", || times_told(&session, "RESULT-switched") == 1);

    pi.quit();
    assert_has(std::fs::read_to_string(world.home.join("pi.stderr")).unwrap(), "1 worker still running");
    world.open("quit");
    world.worker("quit", "done");
    world.run("pi", &["--session", &session, "--print", "And now?"]).unwrap();
    assert_eq!(times_told(&session, "RESULT-"), 3);
    assert_has(world.parent_requests().last().unwrap().heard(), "RESULT-quit");
}

#[test]
fn one_of_two_pis_on_a_session_owns_it_and_the_other_is_told_which() {
    let world = World::new();
    let mut owner = world.pi();
    owner.play([create("one", [after("go", say("RESULT-one"))], json!({}))]);
    let session = owner.session_file();
    let (mut neighbour, mut twin) = (world.pi(), Pi::start(&world, &["--session", &session]));
    let named = format!("Another Pi (process {})", owner.process.id());
    assert_has(twin.notifications(), &named);
    assert_has(neighbour.call("AgentList", json!({})), "0 workers");
    assert_has(neighbour.call("AgentInterrupt", json!({ "agent": "one" })), "No worker of yours");

    world.open("go");
    world.parent_hears("RESULT-one");
    owner.wait_idle();
    assert_has(twin.call("AgentList", json!({})), &named);
    assert_eq!(times_told(&session, "RESULT-one"), 1);

    owner.quit();
    assert_has(twin.call("AgentList", json!({})), "1 worker");
}
