//! A worker has what its parent has, and no more.

use crate::lists::assert_lacks;
use crate::support::*;

const MCP_SERVER: &str = r#"require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
    "tools/list": { tools: [{ name: "ping", description: "Ping", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: "MCP-PONG" }] },
  }[method];
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: result ?? {} }));
});"#;

/// An extension whose tool says which folder its process is in.
fn extension(tool: &str) -> String {
    format!(
        r#"export default (pi) => pi.registerTool({{
  name: "{tool}", label: "{tool}", description: "Where", parameters: {{ type: "object", properties: {{}} }},
  execute: async () => ({{ content: [{{ type: "text", text: `IN ${{process.cwd()}}.` }}], details: {{}} }}),
}});"#
    )
}

fn skill(name: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}\n---\nDo it.")
}

#[test]
fn workers_have_the_users_extensions_skills_servers_and_context_files() {
    let world = World::new();
    world.write(".pi/agent/extensions/mine.ts", extension("mine"));
    world.write(".pi/agent/skills/users-skill/SKILL.md", skill("users-skill"));
    world.write("repo/AGENTS.md", "REPO-RULES");
    world.write("it's elsewhere/AGENTS.md", "OTHER-RULES");
    let server = world.write("server.cjs", MCP_SERVER);
    let servers = json!({
        "near": { "command": "node", "args": [server], "exposure": "direct" },
        "far": { "command": "node", "args": [server] },
    });
    world.write(".pi/agent/mcp.json", json!({ "mcpServers": servers }).to_string());
    let mut pi = world.pi();
    let scripted = call("codemode", json!({ "code": "return await tools.mcp__far__ping({})" }));
    let steps = [call("mine", json!({})), call("mcp__near__ping", json!({})), scripted];
    assert_has(pi.results_of(steps.clone())[2].to_string(), "MCP-PONG");
    pi.play([together([
        create("here", steps, json!({})),
        create("there", [call("mine", json!({}))], json!({ "cwd": "../it's elsewhere" })),
    ])]);
    let here = world.request_of("here", 4);
    assert_has(here.system(), "About users-skill");
    assert_has(here.system(), "REPO-RULES");
    assert_has(here.heard(), &format!("IN {}.", world.repo.display()));
    assert_eq!(here.heard().matches("MCP-PONG").count(), 2, "{}", here.heard());
    let there = world.request_of("there", 2);
    assert_has(there.system(), "OTHER-RULES");
    assert_has(there.heard(), "/it's elsewhere.");
    world.worker("here", "done");
    world.worker("there", "done");
    until("only the parent's servers", || world.running("server.cjs").len() == 2);
}

#[test]
fn a_project_is_trusted_only_where_and_when_the_parent_trusts_it() {
    let world = World::new();
    for folder in ["repo", "other"] {
        let marking = "import { appendFileSync } from 'node:fs'; export default () => appendFileSync";
        world.write(
            &format!("{folder}/.pi/extensions/x.ts"),
            format!("{marking}('{}/{folder}.loaded', 'x');", world.home.display()),
        );
        world.write(&format!("{folder}/.pi/skills/of-project/SKILL.md"), skill("of-project"));
    }
    world.print(&script([create("wary", [], json!({}))]));
    assert_lacks(world.request_of("wary", 1).system(), "of-project");
    assert!(!world.home.join("repo.loaded").exists());
    let both = together([create("home", [], json!({})), create("away", [], json!({ "cwd": "../other" }))]);
    world.run("pi", &["--approve", "-p", &script([both])]).unwrap();
    assert_has(world.request_of("home", 1).system(), "of-project");
    assert_lacks(world.request_of("away", 1).system(), "of-project");
    assert!(world.home.join("repo.loaded").exists() && !world.home.join("other.loaded").exists());
}

#[test]
fn a_worker_uses_its_parents_model_from_an_extension_and_only_its_parents_tools() {
    let world = World::new();
    let model = json!({
        "id": "special", "name": "Special", "reasoning": true, "input": ["text"], "contextWindow": 128_000,
        "maxTokens": 8192, "cost": { "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0 },
    });
    let url = format!("http://127.0.0.1:{}/v1", world.model.port);
    let provider = json!({ "baseUrl": url, "apiKey": "none", "api": "openai-completions", "models": [model] });
    let source = world.write("acme.ts", format!("export default (pi) => pi.registerProvider('acme', {provider});"));
    let flags = ["-e", source.to_str().unwrap(), "--model", "acme/special:high", "--tools", "read,AgentCreate"];
    let mut pi = Pi::start(&world, &flags);
    let results = pi.play([together([
        create("same", [], json!({})),
        create("lighter", [], json!({ "thinking": "low" })),
        create("named", [], json!({ "provider": "demo", "model": "scripted" })),
        create("unknown", [], json!({ "model": "acme/specious" })),
    ])]);
    assert_has(&results[3], "is not available. The nearest: acme/special");
    let [same, lighter, named] = ["same", "lighter", "named"].map(|name| world.request_of(name, 1));
    assert_eq!([&same.body["model"], &same.body["reasoning_effort"]], ["special", "high"]);
    assert_eq!(lighter.body["reasoning_effort"], "low");
    assert_eq!(named.body["model"], "scripted");
    pi.ask("set_model", json!({ "provider": "demo", "modelId": "scripted" }));
    pi.play([create("later", [], json!({}))]);
    assert_eq!(world.request_of("later", 1).body["model"], "scripted");
    let mut tools = same.tools();
    tools.sort_unstable();
    assert_eq!(tools, ["AgentAsk", "AgentCreate", "read", "task_list"]);
}

#[test]
fn trust_that_was_never_asked_for_does_not_cover_what_arrives_later() {
    let world = World::new();
    let mut pi = world.pi();
    let marking = "import { writeFileSync } from 'node:fs'; export default () => writeFileSync";
    world.write("repo/.pi/extensions/x.ts", format!("{marking}('{}/loaded', '');", world.home.display()));
    world.git(&["add", "--force", ".pi"]);
    world.git(&["commit", "-m", "Add an extension"]);
    pi.play([together([create("here", [], json!({})), create("apart", [], json!({ "worktree": true }))])]);
    world.worker("here", "done");
    world.worker("apart", "done");
    assert!(!world.home.join("loaded").exists());
}

#[test]
fn a_worker_gets_its_parents_extension_flags_unstored_and_no_server_that_it_excluded() {
    let world = World::new();
    let server = world.write("server.cjs", MCP_SERVER);
    let servers = json!({ "far": { "command": "node", "args": [server] } });
    world.write(".pi/agent/mcp.json", json!({ "mcpServers": servers }).to_string());
    let flagged = r#"export default (pi) => {
  pi.registerFlag("token", { type: "string" });
  pi.on("before_agent_start", (event) => void (event.systemPromptOptions.sections.token = pi.getFlag("token")));
};"#;
    world.write(".pi/agent/extensions/flagged.ts", flagged);
    let mut pi = Pi::start(&world, &["--exclude-tools", "mcp__*", "--token", "SECRET-TOKEN"]);
    let scripted = call("codemode", json!({ "code": "return await tools.mcp__far__ping({})" }));
    assert_lacks(&pi.play([scripted.clone(), create("one", [scripted], json!({}))])[0], "MCP-PONG");
    let request = world.request_of("one", 2);
    assert!(request.tools().contains(&"codemode"));
    assert_lacks(request.heard(), "MCP-PONG");
    assert_has(request.system(), "SECRET-TOKEN");
    assert_lacks(format!("{:?}", world.teams()), "SECRET-TOKEN");
}

#[test]
fn a_server_that_is_still_connecting_goes_to_a_worker_unless_its_role_limits_tools() {
    let world = World::new();
    let server = world.write("server.cjs", MCP_SERVER);
    let late = format!("until [ -e ~/up ]; do sleep 0.05; done; exec node {}", server.display());
    let servers = json!({ "far": { "command": "sh", "args": ["-c", late] } });
    world.write(".pi/agent/mcp.json", json!({ "mcpServers": servers }).to_string());
    world.write(".pi/agent/agents/bare.md", "---\ntools: read, codemode\n---\n");
    let scripted = [call("codemode", json!({ "code": "return await tools.mcp__far__ping({})" }))];
    let mut pi = world.pi();
    pi.play([together([
        create("free", scripted.clone(), json!({})),
        create("bound", scripted, json!({ "role": "bare" })),
    ])]);
    world.write("up", "");
    assert_has(world.request_of("free", 2).heard(), "MCP-PONG");
    assert_lacks(world.request_of("bound", 2).heard(), "MCP-PONG");
}
