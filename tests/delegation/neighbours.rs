//! Other extensions that take their time over Pi's events, or act on them.

use crate::lists::{held_command, last_heard, navigable, until_holding};
use crate::support::terminal::Terminal;
use crate::support::*;

/// `hold()` waits, the first time only, for the file `release`. `offered(n)` waits for n wake-ups from the daemon.
const HELPERS: &str = r#"import { existsSync, writeFileSync } from "node:fs";
    import { Socket } from "node:net";
    const home = (name) => `${process.env.HOME}/${name}`;
    const isFirst = () => !existsSync(home("held")) && !writeFileSync(home("held"), "");
    const hold = async () => {
        if (isFirst()) while (!existsSync(home("release"))) await new Promise((go) => setTimeout(go, 10));
    };
    const offered = (times) => new Promise((go) => {
        const { emit } = Socket.prototype;
        Socket.prototype.emit = function (event, data, ...more) {
            if (event === "data" && String(data).includes('"type":"wake"') && --times === 0) setImmediate(go);
            return emit.call(this, event, data, ...more);
        };
    });"#;

/// Installs an extension with this body, ahead of Kelpie or after it.
fn neighbour(world: &World, is_first: bool, body: &str) {
    let other = world.write("neighbour.js", format!("{HELPERS}\nexport default (pi) => {{ {body} }};"));
    let mut packages = [world.paths.extension(), other];
    packages.rotate_left(is_first.into());
    world.configure(json!({ "packages": packages })).unwrap();
}

fn until_held(world: &World) {
    until("the handler", || world.home.join("held").exists());
}

fn finder() -> Step {
    create("one", [after("go", say("FOUND-IT"))], json!({}))
}

#[test]
fn a_result_that_comes_while_the_end_of_a_run_is_held_up_is_heard_once_and_costs_one_request() {
    for (is_first, speaks) in [(false, false), (false, true), (true, false)] {
        let world = World::new();
        neighbour(&world, is_first, r#"if (!process.env.KELPIE_HOST) pi.on("agent_settled", hold);"#);
        let mut pi = world.pi();
        pi.send(&script([finder()]));
        until_held(&world);
        if speaks {
            pi.write(&json!({ "type": "prompt", "message": "Any news?" }));
        }
        world.open("go");
        world.worker("one", "done");
        // A new daemon knows only what the bridge tells it.
        kill(world.daemon());
        world.daemon();
        pi.ask("get_state", json!({}));
        world.write("release", "");
        world.parent_hears("FOUND-IT");
        pi.play([say("Anything else?")]);
        assert_eq!(last_heard(&world).matches("FOUND-IT").count(), 1);
        assert_eq!(world.parent_requests().len(), 4, "first: {is_first}, speaks: {speaks}");
    }
}

#[test]
fn a_worker_is_done_only_when_its_extensions_are() {
    let world = World::new();
    let follow_up = script([bash("echo more >> notes"), say("SECOND-ANSWER")]);
    let body = format!(
        r#"if (process.env.KELPIE_HOST) pi.on("agent_settled", async (_, ctx) => {{
            if (isFirst()) return pi.sendUserMessage("{follow_up}");
            await pi.exec("sh", ["-c", "git log > /dev/null; echo tidy >> notes"], {{ cwd: ctx.cwd }});
        }});"#
    );
    neighbour(&world, false, &body);
    let mut pi = world.pi();
    pi.play([create("one", [bash("echo first > notes"), say("FIRST-ANSWER")], json!({ "land": true }))]);
    assert_has(world.parent_hears("one (T1): landed"), "SECOND-ANSWER");
    assert_eq!(world.git(&["show", "main:notes"]), "first\nmore\ntidy");
}

#[test]
fn a_wake_up_never_costs_the_user_a_prompt_that_is_held_up() {
    for is_first in [false, true] {
        let world = World::with_brain(|request, gates| {
            let heard = request.heard();
            (!request.is_worker() && heard.contains("FOUND-IT") && !heard.contains("MY-PROMPT"))
                .then(|| gates.pass("woken"))
                .and(None)
        });
        let body = r#"pi.on("input", async ({ text }) => {
            if (text !== "MY-PROMPT" || !isFirst()) return;
            await offered(1);
            setImmediate(() => writeFileSync(home("passed"), ""));
        });"#;
        neighbour(&world, is_first, body);
        let pi = Terminal::pi(&world, &[], 100, 30);
        pi.play([finder(), say("Waiting.")]);
        pi.sees("Waiting.");
        pi.rests();
        world.request_of("one", 1);
        pi.submit("MY-PROMPT");
        until_held(&world);
        world.open("go");
        until("the prompt going on", || world.home.join("passed").exists());
        world.open("woken");
        let heard = world.parent_hears("MY-PROMPT");
        assert_eq!((heard.matches("MY-PROMPT").count(), heard.matches("FOUND-IT").count()), (1, 1));
    }
}

#[test]
fn a_message_is_read_although_a_later_extension_asks_for_no_further_request() {
    let world = World::new();
    neighbour(&world, false, r#"pi.on("turn_end", () => ({ continue: false }));"#);
    let mut pi = world.pi();
    pi.send(&script([finder(), after("answer", say("Waiting."))]));
    until("the second request", || world.parent_requests().len() == 2);
    world.open("go");
    world.worker("one", "done");
    world.open("answer");
    assert_eq!(world.parent_hears("FOUND-IT").matches("FOUND-IT").count(), 1);
}

#[test]
fn a_compaction_is_not_taken_for_esc_when_the_end_of_the_run_is_held_up() {
    let world = navigable();
    neighbour(&world, false, r#"if (!process.env.KELPIE_HOST) pi.on("agent_settled", hold);"#);
    let mut pi = world.pi();
    pi.send(&script([finder(), held_command()]));
    until_holding(&world);
    pi.write(&json!({ "type": "compact" }));
    until_held(&world);
    world.write("release", "");
    until("the summary", || !pi.events("compaction_end").is_empty());
    world.open("go");
    world.parent_hears("FOUND-IT");
}
