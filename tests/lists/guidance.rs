//! What Kelpie adds to requests.

use super::*;

#[test]
fn each_tracking_mode_offers_and_explains_its_own_lists_within_the_budget() {
    let world = navigable();
    let size = |request: &Request| request.body["tools"].to_string().len() + request.system().len();
    world.run("pi", &["--no-extensions", "-p", "Hello"]).unwrap();
    let bare = size(&world.parent_requests()[0]);
    world.write(".pi/agent/skills/implement/SKILL.md", "---\nname: implement\ndescription: Build\n---\nGo.");
    let mut pi = world.pi();
    for (mode, has_tasks, has_works) in
        [("both", true, true), ("works", false, true), ("tasks", true, false), ("neither", false, false)]
    {
        world.configure(json!({ "kelpie": { "tracking": mode } })).unwrap();
        pi.ask("new_session", json!({}));
        pi.play([say("Hello.")]);
        let request = world.parent_requests().pop().unwrap();
        let (tools, system) = (request.tools(), request.system());
        assert_eq!((tools.contains(&"task_list"), system.contains("task_list")), (has_tasks, has_tasks), "{mode}");
        assert_eq!((tools.contains(&"TodoCreate"), system.contains("owner: self")), (has_works, has_works));
        assert_eq!(system.contains("PI_SESSION_ID` yourself"), has_works, "{mode}");
        assert_eq!(system.contains("Track every request"), mode == "works");
        assert!(size(&request) - bare <= 10_000, "{mode} adds {}", size(&request) - bare);
    }
    assert_eq!(pi.notifications().matches("kelpie.tracking must be one of both, works, tasks").count(), 1);

    world.configure(json!({ "kelpie": { "tracking": "works" } })).unwrap();
    pi.send("/again");
    pi.play([say("Hello.")]);
    assert!(world.parent_requests().pop().unwrap().tools().contains(&"TodoCreate"));

    world.run("pi", &["--tools", "read", "-p", "Hello"]).unwrap();
    let restricted = world.parent_requests().pop().unwrap();
    assert_eq!(restricted.tools(), ["read"]);
    assert_lacks(restricted.system(), "todo");
}

#[test]
fn a_reminder_comes_after_two_substantive_calls_and_every_request_extends_the_last() {
    let world = navigable();
    let mut pi = world.pi();
    pi.play([bash("true"), call("TodoList", json!({})), bash("true"), bash("true")]);
    let reminders = |request: &Request| request.heard().matches("no open task_list").count();
    assert_eq!(world.parent_requests().iter().map(|it| reminders(it)).collect::<Vec<_>>(), [0, 0, 0, 1, 1]);
    let worker = create("one", [after("go", say("FOUND"))], json!({}));
    pi.play([tasks(&[("a", "in_progress")]), work("Port"), worker, bash("true")]);
    world.open("go");
    assert_eq!(world.parent_hears("FOUND").matches("no open task_list").count(), 1);
    pi.wait_idle();
    pi.send("/again");
    pi.play([say("Reloaded.")]);
    pi.quit();
    Pi::start(&world, &["--continue"]).play([say("Resumed.")]);
    for pair in world.parent_requests().windows(2) {
        assert_eq!(pair[0].body["tools"].to_string(), pair[1].body["tools"].to_string());
        assert_eq!(pair[0].system(), pair[1].system());
        assert_eq!(pair[0].messages(), &pair[1].messages()[..pair[0].messages().len()]);
    }
}
