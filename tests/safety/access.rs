//! What a worker's processes may ask of the daemon.

use crate::support::*;

#[test]
fn a_workers_process_can_neither_give_orders_nor_open_a_session() {
    let world = World::new();
    let mut pi = world.pi();
    pi.play([create("sibling", [after("go", say("done"))], json!({}))]);
    let delegation = script([create("escaped", [say("done")], json!({}))]);
    let commands = format!(
        "'{KELPIE}' stop sibling; env -u PI_SESSION_ID -u KELPIE_MARK '{KELPIE}' send sibling Hello; \
         pi --print '{delegation}' < /dev/null"
    );
    let verify = format!("! '{KELPIE}' stop sibling");
    pi.play([create("one", [bash(&commands), say("done")], json!({ "verify": verify }))]);
    world.worker("one", "verified");
    let output = world.requests_of("one").pop().unwrap().said(&["tool"]).concat();
    assert_eq!(output.matches("may not give orders").count(), 3, "{output}");
    assert_eq!(world.workers().len(), 2);
    assert_eq!(world.worker("sibling", "working").phase.ending(), None);

    assert_has(pi.play([bash(&format!("'{KELPIE}' stop sibling"))]).concat(), "stopped");
}
