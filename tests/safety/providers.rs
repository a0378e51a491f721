//! Outages, and what providers are told about optional parameters.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

#[test]
fn a_rate_limit_pauses_the_workers_of_all_sessions_until_a_probe_succeeds() {
    let is_limited = Arc::new(AtomicBool::new(true));
    let is_refusing = Arc::clone(&is_limited);
    let world = World::with_brain(move |request, _| {
        let is_refused = is_refusing.load(Ordering::Relaxed);
        request
            .is_worker()
            .then(|| if is_refused { Reply::Refuse(429, "Slow down".into()) } else { Reply::text("done") })
    })
    .with(json!({ "maxWorkers": 2 }));
    let (mut first, mut second) = (world.pi(), world.pi());
    first.play([together(["a", "b", "c"].map(|name| create(name, [], json!({}))))]);
    world.worker("c", "paused");
    second.play([create("d", [], json!({}))]);
    world.worker("d", "paused");
    until("the time of the retry", || world.kelpie(&["ls"]).unwrap().contains("retry in"));
    assert!(world.requests_of("c").is_empty());
    assert_eq!(world.parent_requests().len(), 4);

    is_limited.store(false, Ordering::Relaxed);
    for name in ["a", "b", "c", "d"] {
        world.worker(name, "done");
    }
}

#[test]
fn a_responses_api_is_told_that_optional_parameters_may_be_absent() {
    let world = World::new();
    let url = format!("http://127.0.0.1:{}/v1", world.model.port);
    let provider =
        json!({ "baseUrl": url, "api": "openai-responses", "apiKey": "none", "models": [{ "id": "scripted" }] });
    world.write(".pi/agent/models.json", json!({ "providers": { "demo": provider } }).to_string());
    // As Pi's Codex provider does. A project's extensions run before the user's packages.
    let extension = "export default (pi) => pi.on('before_provider_request', ({ payload }) => \
        void payload.tools.forEach((tool) => { tool.strict = null; }));";
    let extension = world.write("codex.js", extension);
    let mut pi = Pi::start(&world, &["-e", extension.to_str().unwrap()]);
    pi.send("Hello");
    let request = until_some("a request", || world.model.requests().pop());
    let tools = request.body["tools"].as_array().unwrap();
    let get_strict = |name: &str| tools.iter().find(|tool| tool["name"] == name).unwrap()["strict"].clone();
    assert_eq!(["AgentCreate", "task_list", "read"].map(get_strict), [json!(false), json!(false), Value::Null]);
}
