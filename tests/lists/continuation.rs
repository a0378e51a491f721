//! Auto-continuation: what arms it, and what ends it.

use super::*;

const CONTINUED: &str = "[Kelpie auto-continuation";

fn continuing(world: World, most: u32) -> World {
    let settings = json!({ "autoContinue": { "enabled": true, "maxContinuations": most } });
    world.configure(json!({ "pi-tasks": settings })).unwrap();
    world
}

fn rounds(world: &World) -> usize {
    last_heard(world).matches(CONTINUED).count()
}

#[test]
fn it_ends_by_itself_when_the_work_is_settled_or_nothing_moves() {
    let world = continuing(navigable(), 25);
    let mut pi = world.pi();
    pi.play([say("No records.")]);
    assert_eq!(rounds(&world), 0);

    let listing = (0..9).flat_map(|_| [say("Later."), call("TodoList", json!({}))]);
    pi.play([work("Port"), todo("Parse")].into_iter().chain(listing));
    assert_eq!(rounds(&world), 3);
    assert_has(last_heard(&world), "- [T1] [self] Parse · active");
    assert_eq!(pi.notifications().matches("3 rounds without progress").count(), 1);

    let settle = |tool, id_name: &str| call(tool, json!({ id_name: "1", "status": "blocked" }));
    pi.play([
        settle("WorkUpdate", "workId"),
        say("The todo is open."),
        settle("TodoUpdate", "taskId"),
        say("Blocked."),
    ]);
    assert_eq!(rounds(&world), 4);
    assert_eq!(pi.notifications().matches("Auto-continuation stopped").count(), 1);
}

#[test]
fn a_provider_that_always_fails_ends_it() {
    let down = |request: &Request, _: &Gates| (request.turn() > 0).then(|| Reply::Refuse(401, "DOWN".into()));
    let world = continuing(World::with_brain(down), 25);
    let output = world.command("pi").args(["-p", &script([work("Port")])]).output().unwrap();
    assert_has(String::from_utf8_lossy(&output.stderr), "3 rounds without progress");
    assert_eq!(world.parent_requests().len(), 5);
}

#[test]
fn only_a_prompt_refills_the_allowance() {
    let world = continuing(navigable(), 2);
    let mut pi = world.pi();
    let workers = ["a", "b"].map(|name| create(name, [after(name, say(&format!("FROM-{name}")))], json!({})));
    pi.send(&script([work("Port"), together(workers), say("One."), held_command(), say("Two.")]));
    until_holding(&world);
    kill(world.daemon());
    world.write("repo/released", "");
    pi.wait_idle();
    assert_eq!(rounds(&world), 2);
    assert_eq!(pi.notifications().matches("its limit of 2").count(), 1);

    world.open("a");
    world.parent_hears("FROM-a");
    pi.wait_idle();
    pi.send("/again");
    world.open("b");
    world.parent_hears("FROM-b");
    pi.wait_idle();
    assert_eq!(rounds(&world), 2);
    pi.play([say("Again.")]);
    assert_eq!(rounds(&world), 4);
}

#[test]
fn after_an_abort_nothing_is_requested_until_the_user_speaks_and_the_result_is_kept() {
    let world = continuing(navigable(), 1);
    let mut pi = world.pi();
    let worker = create("one", [after("go", say("KEPT"))], json!({}));
    pi.send(&script([work("Port"), worker, held_command()]));
    until_holding(&world);
    let entries = pi.ask("get_entries", json!({}));
    let earlier = entries["entries"].as_array().unwrap().iter().rfind(|it| it["message"]["role"] == "toolResult");
    pi.ask("abort", json!({}));
    pi.wait_idle();
    let before = world.parent_requests().len();
    world.open("go");
    world.worker("one", "done");
    kill(world.daemon());
    pi.send("/again");
    pi.send(&format!("/goto {}", earlier.unwrap()["id"].as_str().unwrap()));
    until("the booking", || told(&mut pi, "/works").contains("Job one · completed"));
    pi.wait_idle();
    assert_eq!(world.parent_requests().len(), before);
    pi.play([say("Back.")]);
    let heard = world.parent_requests()[before].heard();
    assert_eq!((heard.matches("KEPT").count(), heard.matches(CONTINUED).count()), (1, 0), "{heard}");
}

#[test]
fn a_delegated_todo_counts_as_waiting_and_a_bad_setting_warns_once() {
    let world = continuing(navigable(), 25);
    let mut pi = world.pi();
    pi.play([create("one", [after("go", say("Done."))], json!({}))]);
    assert_eq!(rounds(&world), 0);
    let world = continuing(world, 0);
    pi.send("/again");
    pi.play([work("Port")]);
    kill(world.daemon());
    pi.play([say("Open.")]);
    assert_eq!(rounds(&world), 0);
    assert_eq!(pi.notifications().matches("maxContinuations must be a whole number").count(), 1);
}
