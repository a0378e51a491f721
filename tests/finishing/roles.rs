//! What a worker starts with: a role, or its parent's conversation.

use super::*;

#[test]
fn role_files_give_instructions_and_tools_and_a_broken_one_is_named() {
    let world = World::new();
    let windows = "\u{feff}---\r\ncolor: red\r\ntools: read, bash\r\ndisallowedTools: [bash]\r\n---\r\nBE-TERSE\r\n";
    world.write(".pi/agent/agents/terse.md", windows);
    world.write(".pi/agent/agents/broken.md", "---\nname: broken\nthinking: lots\n---\n");
    world.write(".pi/agent/agents/exotic.md", "---\rmodel: nonesuch\r---\r");
    world.write(".pi/agent/agents/blank.md", "");
    world.write("repo/.pi/agents/terse.md", "PROJECT-RULES");
    let worker = |name: &str, role: &str| create(name, does("touch acted"), json!({ "role": role }));
    let mut pi = Pi::start(&world, &["--no-approve"]);
    let roles = ["broken", "exotic", "poet", "terse", "scout", "blank"];
    let results = pi.play([together(roles.map(|role| worker(role, role)))]);
    assert_has(&results[0], "broken.md, line 3: thinking must be one of");
    assert_has(&results[1], "\"nonesuch\" is not available");
    assert_has(&results[2], "Roles: scout, reviewer, builder, exotic, terse");
    assert_has(&results[5], "blank.md, line 1: the file is empty");
    let (terse, scout) = (world.request_of("terse", 2), world.request_of("scout", 2));
    assert_has(terse.system(), "BE-TERSE");
    assert!(terse.tools().contains(&"read") && scout.tools().contains(&"grep"));
    for tool in ["bash", "edit", "write", "AgentCreate", "MonitorCreate"] {
        assert!(!terse.tools().contains(&tool) && !scout.tools().contains(&tool), "{tool}");
    }
    assert!(!world.repo.join("acted").exists());

    Pi::start(&world, &["--approve"]).play([worker("trusted", "terse")]);
    assert_has(world.request_of("trusted", 1).system(), "PROJECT-RULES");
}

#[test]
fn roles_are_found_in_subfolders_but_notes_and_chains_are_not_roles() {
    let world = World::new();
    let role = |words: &str| format!("---\ndescription: audits\n---\n{words}");
    world.write(".pi/agent/agents/team/security/auditor.md", role("NESTED-RULES"));
    world.write(".pi/agent/agents/tester.md", role("OWN-RULES"));
    world.write(".pi/agent/agents/work/tester.md", role("COLLECTED-RULES"));
    world.write(".pi/agent/agents/team/scout.md", "-----\nNotes on scouting.");
    world.write(".pi/agent/agents/team/.git/hidden.md", role(""));
    world.write(".pi/agent/agents/ship.chain.md", role(""));
    std::os::unix::fs::symlink("..", world.home.join(".pi/agent/agents/team/loop")).unwrap();
    let worker = |role: &str| create(role, [say("Done.")], json!({ "role": role }));
    let mut pi = world.pi();
    let results = pi.play([together(["poet", "auditor", "tester", "scout"].map(worker))]);
    assert_has(&results[0], "Roles: scout, reviewer, builder, auditor, tester.");
    assert_has(world.request_of("auditor", 1).system(), "NESTED-RULES");
    assert_has(world.request_of("tester", 1).system(), "OWN-RULES");
    assert!(!world.request_of("scout", 1).tools().contains(&"bash"));
}

#[test]
fn a_fork_starts_from_the_conversation_even_when_that_is_not_saved() {
    for flags in [&[][..], &["--no-session"]] {
        let world = World::new();
        let mut pi = Pi::start(&world, flags);
        pi.play([bash("echo SEEN-$((6 * 7))")]);
        pi.play([together([
            create("forked", does("touch made"), json!({ "fork": true, "land": true })),
            create("fresh", [say("Done.")], json!({})),
        ])]);
        ended(&world, "forked", "landed");
        let first = world.request_of("forked", 1);
        assert_has(first.heard(), "SEEN-42");
        assert_has(first.heard(), "The conversation above is your parent's");
        let calls = first.messages().iter().filter_map(|message| message["tool_calls"].as_array());
        assert_eq!(calls.flatten().count(), first.said(&["tool"]).len(), "no call lacks its result");
        assert!(!world.request_of("fresh", 1).heard().contains("SEEN-42"));
        assert!(world.repo.join("made").exists());
    }
}
