//! Timing inside Pi, by an extension that is loaded before the others.

use crate::median;
use crate::support::*;

const EXTENSION: &str = r#"
import { appendFileSync } from "node:fs";
export default (pi) => {
  const started = new Map();
  const start = (key) => void started.set(key, performance.now());
  const stop = (key, name) => appendFileSync(`${process.env.HOME}/times`, `${name} ${performance.now() - started.get(key)}\n`);
  const isParent = !globalThis.kelpieHost;
  pi.on("session_start", () => start("session"));
  pi.on("resources_discover", () => void (isParent && stop("session", "attach")));
  pi.on("tool_execution_start", (event) => start(event.toolCallId));
  pi.on("tool_execution_end", (event) => void (isParent && !event.parentToolCallId && stop(event.toolCallId, event.isError ? "error" : event.toolName)));
  const parameters = { type: "object", properties: {} };
  pi.registerTool({ name: "nothing", label: "", description: "", parameters, execute: async () => ({ content: [] }) });
};
"#;

pub fn start(world: &World, session: Option<&str>) -> Pi {
    let extension = world.write("stopwatch.js", EXTENSION);
    let session = session.map(|file| ["--session", file]);
    Pi::start(world, &[&["-e", extension.to_str().unwrap()][..], session.as_ref().map_or(&[], |it| it)].concat())
}

pub fn samples(world: &World, name: &str) -> Vec<f64> {
    let times = std::fs::read_to_string(world.home.join("times")).unwrap_or_default();
    assert!(!times.contains("error"), "a timed call failed");
    times.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).collect()
}

/// The median, in milliseconds.
pub fn reading(world: &World, name: &str) -> f64 {
    median(samples(world, name))
}
