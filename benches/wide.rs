//! Every tool and command on small and large inputs, and crowds of workers, sessions and extensions.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use kelpie::extension::PROTOCOL;
use kelpie::ledger::Ledger;
use kelpie_agents::team::{Team, Worker};

use crate::race::{Runner, delegate, warmed};
use crate::support::*;
use crate::{header, lists, mebibytes, median, row, stopwatch, time};

/// One of each call that concerns workers and monitors, in an order in which all succeed.
fn use_every_tool(world: &World, pi: &mut Pi, round: usize) {
    let (name, agent) = (format!("w{round}"), json!({ "agent": format!("w{round}") }));
    pi.play([create(&name, [bash(&format!("echo new > {name}.txt")), say("done")], json!({ "worktree": true }))]);
    world.worker(&name, "done");
    pi.play([call("AgentList", json!({}))]);
    pi.play(["AgentStatus", "AgentOutput", "AgentLand"].map(|tool| call(tool, agent.clone())));
    world.worker(&name, "landed");
    let resume = json!({ "agent": name, "message": script([after("never", say("no"))]) });
    pi.play([call("AgentSend", resume), call("AgentInterrupt", agent.clone()), call("AgentClose", agent)]);
    let watch = call("MonitorCreate", json!({ "command": "sleep 100" }));
    pi.play([watch, call("MonitorList", json!({})), call("MonitorStop", json!({ "monitorId": round + 1 }))]);
}

pub fn tools() {
    const TOOLS: [&str; 11] = [
        "AgentCreate",
        "AgentList",
        "AgentStatus",
        "AgentOutput",
        "AgentLand",
        "AgentSend",
        "AgentInterrupt",
        "AgentClose",
        "MonitorCreate",
        "MonitorList",
        "MonitorStop",
    ];
    const COMMANDS: [&str; 4] = ["/tasks status", "/works", "/agents", "/tasks clear --yes"];
    let figures = [false, true].map(|is_large| {
        let world = World::new().with(json!({ "maxSpawns": 256 }));
        let mut pi = stopwatch::start(&world, is_large.then(|| lists::session(&world, 10_000, 50 << 20)).as_deref());
        if is_large {
            pi.play([together((0..256).map(|index| create(&format!("idle{index}"), [], json!({ "send": false }))))]);
            world.write("times", "");
        }
        (0..5).for_each(|round| use_every_tool(&world, &mut pi, round));
        let commands = COMMANDS.map(|command| median((0..9).map(|_| time(|| pi.send(command)))));
        TOOLS.map(|tool| stopwatch::reading(&world, tool)).into_iter().chain(commands).collect::<Vec<_>>()
    });
    header(&["ms", "new session", "50 MB session, full lists, 256 workers"]);
    for (index, name) in TOOLS.iter().chain(&COMMANDS).enumerate() {
        row(name, &[figures[0][index], figures[1][index]]);
    }
}

/// Adds finished copies of a worker, 50 to a session, spread over the last ten days.
fn fill_ledger(world: &World, model: &Worker, head: &Team, count: usize) {
    let mut ledger = Ledger::open(&world.paths.ledger()).unwrap();
    for session in 0..count / 50 {
        let id = format!("session-{session}");
        let copy = |index| {
            let (name, parent) = (format!("T{index}"), id.clone());
            Worker { id: format!("{session:08x}{index:08x}"), call: name.clone(), name, parent, ..model.clone() }.into()
        };
        let team =
            Team { id: id.clone(), head: head.head.clone(), workers: (0..50).map(copy).collect(), ..Team::default() };
        ledger.save(&Team::default(), &team, model.created - (count / 50 - session) as u64 * 432_000).unwrap();
    }
}

pub fn commands() {
    const COMMANDS: [&str; 13] = [
        "ls",
        "ls --json",
        "ls --all",
        "log T1",
        "log",
        "diff kept",
        "send busy hello",
        "clean",
        "completions bash",
        "doctor",
        "install",
        "stop busy",
        "land kept",
    ];
    let figures = [0, 100_000].map(|count| {
        let world = World::new();
        let mut pi = world.pi();
        pi.play([together([
            create("T1", [say("A short report.")], json!({})),
            create("kept", [bash("echo new > new.txt"), say("done")], json!({ "worktree": true })),
            create("busy", [after("never", say("no"))], json!({})),
        ])]);
        world.worker("kept", "done");
        fill_ledger(
            &world,
            &world.worker_when("T1", |it| it.has_succeeded() && it.process.is_none()),
            &world.teams()[0],
            count,
        );
        COMMANDS.map(|command| {
            let words: Vec<&str> = command.split(' ').collect();
            let runs = if ["stop", "land"].contains(&words[0]) { 1 } else { 5 };
            median((0..runs).map(|_| time(|| world.kelpie(&words).unwrap())))
        })
    });
    header(&["ms", "3 delegations", "100,000 delegations"]);
    for (index, command) in COMMANDS.iter().enumerate() {
        row(&format!("kelpie {command}"), &[figures[0][index], figures[1][index]]);
    }
}

/// Attaches as a bridge does. Two hundred real Pis would need more memory than the machine has.
fn attach_idle(world: &World, number: usize) -> UnixStream {
    let profile = json!({ "cwd": world.repo, "agentDir": world.agent_dir, "mode": "tui", "trusted": true, "tools": ["task_list", "AgentCreate"], "commands": [], "settings": {} });
    let env: Value = (0..50).map(|index| (format!("VARIABLE_{index}"), "x".repeat(60))).collect();
    let heritage = json!({ "pi": { "command": ["pi"], "agentDir": world.agent_dir, "flags": [] }, "env": env, "thinking": "off", "models": [], "reachable": [] });
    let attach = json!({ "session": format!("idle-{number}"), "profile": profile, "heritage": heritage, "hosted": false, "opened": true, "taken": [] });
    let mut stream = UnixStream::connect(world.paths.socket()).unwrap();
    let size = json!({ "input": { "type": "size", "columns": 160, "rows": 45 } });
    for request in [json!({ "hello": { "protocol": *PROTOCOL } }), json!({ "attach": attach }), size] {
        writeln!(stream, "{}", json!({ "id": 1, "request": request })).unwrap();
    }
    assert_has(BufReader::new(&stream).lines().nth(1).unwrap().unwrap(), "welcome");
    stream
}

/// Milliseconds on a processor, over all threads.
fn processor_time(pid: u32) -> f64 {
    // User and system time, in ticks of 10 ms. Unlike a sum over threads, they include those that have ended.
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    fields.skip(11).take(2).map(|tick_count| tick_count.parse::<f64>().unwrap() * 10.0).sum()
}

pub fn crowds() {
    header(&["Workers in one message", "dispatch ms", "wake ms", "MiB", "parent calls"]);
    for (count, extensions) in [(8, 0), (32, 0), (256, 0), (1, 10), (32, 10)] {
        let world = Runner::Kelpie.world();
        for index in 0..extensions {
            let tool = format!(
                "{{ name: 'tool{index}', label: '', description: 'A tool.', parameters: {{ type: 'object', properties: {{}} }}, execute: async () => ({{ content: [] }}) }}"
            );
            let source =
                format!("export default (pi: any) => {{ pi.registerTool({tool}); pi.on('turn_end', () => {{}}); }};");
            world.write(&format!(".pi/agent/extensions/e{index}.ts"), source);
        }
        let world = warmed(Runner::Kelpie, world);
        let figures = delegate(&world, &mut world.pi(), "crowd", count, 2000);
        row(
            &format!("{count}, with {extensions} other extensions"),
            &figures.iter().map(|(_, figure)| *figure).collect::<Vec<_>>(),
        );
    }
    let world = World::new();
    let _pi = world.pi();
    let daemon = world.daemon().pid;
    let _sessions: Vec<_> = (1..200).map(|number| attach_idle(&world, number)).collect();
    std::thread::sleep(Duration::from_secs(3));
    let before = processor_time(daemon);
    std::thread::sleep(Duration::from_secs(10));
    println!();
    header(&["The daemon, with 200 idle sessions", "figure"]);
    row("resident MiB", &[mebibytes(daemon, "status", "VmRSS:")]);
    row("processor ms in 10 s", &[processor_time(daemon) - before]);
}
