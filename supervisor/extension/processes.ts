// Tells the daemon of each process group that a worker's shell tool starts, since its members may hide their
// environment.
import type { ChildProcess } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import type { Session } from "./session.ts";

const SPAWN_CHANNEL = "tracing:child_process.spawn:start";

interface SpawnEvent {
  process: ChildProcess;
  options: { detached?: boolean; envPairs?: string[] };
}

export function followCommands(session: Session): void {
  let sessionVariable = "";

  function reportSpawn(event: unknown): void {
    const { process: child, options } = event as SpawnEvent;
    if (!options.detached || !options.envPairs?.includes(sessionVariable)) return;
    // The child has its ID once `spawn` has returned.
    queueMicrotask(() => child.pid && session.link.wire?.tell({ spawned: { pid: child.pid } }));
  }

  session.pi.on("tool_execution_start", (_, ctx) => {
    if (!session.welcome?.worker || sessionVariable) return;
    sessionVariable = `PI_SESSION_ID=${ctx.sessionManager.getSessionId()}`;
    subscribe(SPAWN_CHANNEL, reportSpawn);
  });
  session.pi.on("session_shutdown", () => void unsubscribe(SPAWN_CHANNEL, reportSpawn));
}
