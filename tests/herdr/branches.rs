//! A worker whose session the user moves to another branch.

use super::*;

const BACK: &str = r#"export default (pi) => {
  pi.registerFlag("word", { type: "string" });
  pi.registerCommand("back", { handler: async (_, ctx) => {
    await ctx.navigateTree(ctx.sessionManager.getBranch().find((it) => it.message?.role === "assistant").id);
    ctx.ui.notify(`MOVED-${pi.getFlag("word")}`);
  } });
};"#;

#[test]
fn a_worker_does_not_wait_for_a_result_that_belongs_to_a_branch_it_has_left() {
    let (world, herdr) = inside(Kind::Replaying.or_real());
    world.write(".pi/agent/extensions/back.ts", BACK);
    let mut pi = Pi::start(&world, &["--word", "BACK"]);
    pi.play([create("one", [say("READY")], json!({}))]);
    world.parent_hears("READY");
    let below = create("below", [after("go", say("FROM-BELOW"))], json!({ "pane": false }));
    pi.call("AgentSend", json!({ "agent": "one", "message": script([below]) }));
    world.worker("one", "waiting");
    let pane = pane_of(&world, "one");
    herdr.type_in(&pane.id, "\x1b[200~/back\x1b[201~\r");
    herdr.shows(&pane.id, "MOVED-BACK");
    world.open("go");
    world.worker("one", "done");
    assert!(world.requests_of("one").iter().all(|request| !request.heard().contains("FROM-BELOW")));
}
