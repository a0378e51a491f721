//! Clients that misbehave.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use kelpie::extension::PROTOCOL;
use kelpie::protocol::MAX_LINE;

use crate::support::*;

fn line(request: Value) -> String {
    format!("{}\n", json!({ "id": 1, "request": request }))
}

fn hello() -> String {
    line(json!({ "hello": { "protocol": *PROTOCOL } }))
}

fn dial(world: &World, opening: &str) -> UnixStream {
    let mut stream = UnixStream::connect(world.paths.socket()).unwrap();
    let _ = stream.write_all(opening.as_bytes());
    stream
}

/// All that the daemon says until it hangs up.
fn last_words(mut stream: UnixStream) -> String {
    let mut words = Vec::new();
    let _ = stream.read_to_end(&mut words);
    String::from_utf8_lossy(&words).into()
}

#[test]
fn silent_slow_outdated_and_oversized_clients_are_dropped_and_disturb_no_session() {
    let world = World::new();
    let mut pi = world.pi();
    let daemon = world.daemon();
    let (silent, stalled) = (dial(&world, ""), dial(&world, &(hello() + "{\"id\":")));
    let mut deaf = dial(&world, &hello());
    let flood = std::thread::spawn(move || {
        let request = line(json!({ "pong": {} })).repeat(100);
        (0..100_000).take_while(|_| deaf.write_all(request.as_bytes()).is_ok()).count()
    });
    assert_has(last_words(dial(&world, &line(json!({ "hello": { "protocol": "older" } })))), "Another version");
    assert_has(last_words(dial(&world, "GET / HTTP/1.1\n")), "not a request");
    assert_has(last_words(dial(&world, &"x".repeat(MAX_LINE + 2))), &format!("at most {MAX_LINE} bytes"));
    assert_has(pi.call("AgentList", json!({})), "0 workers");

    assert_has(last_words(silent), "no request came");
    assert_has(last_words(stalled), "no request came");
    assert!(flood.join().unwrap() < 1000, "a client that does not read is not read from");
    assert_has(pi.call("AgentList", json!({})), "0 workers");
    assert_eq!(world.daemon(), daemon);
}

#[test]
fn the_socket_is_for_its_own_user_alone() {
    let world = World::new();
    let _pi = world.pi();
    assert_eq!(world.paths.home.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    // Only root can be someone else. With the folders opened up, the daemon's own check is all that is left.
    if nix::unistd::getuid().is_root() {
        for path in world.paths.socket().ancestors().take_while(|path| path.starts_with(&world.home)) {
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o777)).unwrap();
        }
        let binary = world.home.join("kelpie");
        std::fs::copy(KELPIE, &binary).unwrap();
        let mut other = world.command(binary);
        other.uid(65534).current_dir("/").arg("doctor");
        let output = until_some("the copy to be runnable", || other.output().ok());
        assert_has(String::from_utf8_lossy(&output.stdout), "FIX  daemon");
        assert_has(world.kelpie(&["log"]).unwrap(), "refused a connection from another user");
    }
}

fn mutate(value: &mut Value, random: &mut fastrand::Rng) {
    let odd = [
        json!(null),
        json!(""),
        json!(-1),
        json!(1e308),
        json!(u64::MAX),
        json!([]),
        json!({}),
        json!(true),
        json!("é\0\u{1b}[2J/../"),
        json!("9".repeat(5000)),
    ];
    let parts: Vec<&mut Value> = match value {
        Value::Object(object) => object.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    match random.choice(parts).filter(|_| random.u8(..8) > 0) {
        Some(part) => mutate(part, random),
        None => *value = random.choice(odd).unwrap(),
    }
}

/// `KELPIE_FUZZ_ROUNDS` makes it longer.
#[test]
fn mutated_requests_panic_no_actor() {
    let world = World::new();
    let _keeps_the_daemon = world.pi();
    let daemon = world.daemon();
    let usage = json!({ "input": 1, "output": 1, "cacheRead": 0, "cacheWrite": 0, "cost": 0.5 });
    let answer = json!({ "stop": "stop", "text": "t", "whole": null, "error": null });
    let profile = json!({ "cwd": world.repo, "agentDir": world.agent_dir, "mode": "tui", "trusted": true, "tools": ["task_list"], "commands": [], "settings": { "kelpie": { "maxMinutes": 1, "maxWorkers": 2, "maxSpawns": 9 } } });
    let heritage = json!({ "pi": { "command": [], "agentDir": "", "flags": [] }, "env": {}, "model": "a/b", "api": null, "thinking": "off", "models": ["a/b"], "reachable": [] });
    let tool = |name: &str, arguments: Value| json!({ "tool": { "id": name, "anchor": "a", "name": name, "arguments": arguments, "waited": 99_999 } });
    let moment = |moment: Value| json!({ "boundary": { "moment": moment, "memo": null, "carrying": [] } });
    let samples = [
        json!({ "facts": [{ "anchor": "a" }, { "letters": ["x"] }, { "shown": 1 }, { "billed": { "note": "n", "usage": usage } }, { "works": {} }] }),
        json!({ "profile": profile }),
        tool(
            "AgentCreate",
            json!({ "assignment": "x", "name": "n", "maxMinutes": 1, "maxCostUsd": 1, "cwd": ".", "after": [] }),
        ),
        tool("AgentSend", json!({ "agent": "n", "message": "m" })),
        tool("AgentOutput", json!({ "agent": "n", "lines": 3 })),
        tool("AgentClose", json!({ "agent": "n", "discard": true })),
        tool("TodoUpdate", json!({ "taskId": "T1", "completionPercent": 5 })),
        tool("task_list", json!({ "tasks": [{ "id": "a", "content": "c", "status": "in_progress" }] })),
        moment(json!({ "at": "turn", "calls": ["bash"], "digest": "d", "completed": true, "usage": usage })),
        moment(json!({ "at": "settled", "answer": answer, "usage": usage })),
        json!({ "input": { "type": "size", "columns": 1, "rows": 1 } }),
        json!({ "input": { "type": "size", "columns": 100, "rows": 30 } }),
        json!({ "input": { "type": "key", "key": { "named": "tab" } } }),
        json!({ "input": { "type": "wheel", "surface": "screen", "rows": -32768 } }),
        json!({ "input": { "type": "click", "surface": "screen", "x": 65535, "y": 1 } }),
        json!({ "command": { "name": "agents", "args": "n" } }),
        json!({ "command": { "name": "works", "args": "" } }),
        json!({ "mention": { "key": "k", "text": "@n hello" } }),
    ];
    let rounds = std::env::var("KELPIE_FUZZ_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap());
    let (mut random, mut replies) = (fastrand::Rng::with_seed(7), 0);
    for round in 0..rounds {
        let attach = json!({ "attach": { "session": format!("s{round}"), "profile": profile, "heritage": heritage, "hosted": false, "opened": true, "rest": answer, "taken": [] } });
        let mut requests: Vec<Value> =
            [attach].into_iter().chain((0..20).map(|_| random.choice(&samples).unwrap().clone())).collect();
        for request in &mut requests {
            if random.u8(..8) == 0 {
                mutate(request, &mut random);
            }
        }
        let mut stream = dial(&world, &hello());
        let _ = stream.write_all((requests.into_iter().map(line).collect::<String>() + "the end\n").as_bytes());
        replies += BufReader::new(stream)
            .lines()
            .map_while(Result::ok)
            .filter(|line| line.contains(r#""type":"reply""#))
            .count();
    }
    assert!(replies > rounds * 4, "only {replies} requests got as far as a reply");
    let older = std::fs::read_to_string(world.paths.log().with_extension("log.1")).unwrap_or_default();
    let log = older + &world.kelpie(&["log"]).unwrap();
    assert_eq!(log.lines().find(|line| line.contains("panicked")), None);
    assert_eq!(world.daemon(), daemon);
}
