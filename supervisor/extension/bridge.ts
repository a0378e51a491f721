// The bridge between one Pi session and the daemon. It forwards, appends and paints, and decides nothing.
import { writeSync } from "node:fs";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { CommandApprover } from "./approval.ts";
import { BranchReader, PAUSED } from "./branch.ts";
import { completeNames, registerCommands } from "./commands.ts";
import { followEndings } from "./ending.ts";
import { explain } from "./link.ts";
import { followCommands } from "./processes.ts";
import { hasDecidedTrust, heritage } from "./profile.ts";
import { followRequests } from "./provider.ts";
import { followRuns } from "./run.ts";
import { host, Session } from "./session.ts";
import { prepareValidator, register } from "./tools.ts";
import { renderTranscript } from "./transcript.ts";
import type { Manifest } from "./wire.ts";
import { WorkspaceGuard } from "./workspace.ts";

async function furnishTerminal(session: Session, ctx: ExtensionContext): Promise<void> {
  const { Painter } = await import("./painter.ts");
  session.painter = new Painter(ctx.ui);
  completeNames(session);
}

/** The first stack that is read, as at the end of any answer, makes V8 index every line of Pi. Better now. */
const indexPi = () => void new Error().stack;

export function bridge(pi: ExtensionAPI, manifest: Manifest): void {
  const session = new Session(pi, manifest);
  const { link } = session;
  link.anticipate();
  if (host) indexPi();
  const names = manifest.tools.map(({ name }) => name);
  const guard = new WorkspaceGuard(session);
  const approver = new CommandApprover(pi, guard);

  // Elsewhere tools are registered once the session starts: Pi exits if two packages load with the same one.
  if (host) register(session, approver, names);
  // After /reload, Pi draws the transcript before any session starts.
  else renderTranscript(session);
  registerCommands(session, followEndings(session));
  followRuns(session);
  followRequests(session);
  followCommands(session);

  pi.on("session_start", async ({ reason }, ctx) => {
    session.ctx = ctx;
    session.branch = new BranchReader(ctx.sessionManager);
    session.isTrusted = hasDecidedTrust(pi, ctx);
    session.isFreshlyOpened = reason !== "reload";
    const rivals = host ? [] : pi.getAllTools().filter(({ name }) => names.includes(name));
    session.taken = rivals.map(({ name, sourceInfo }) => [name, sourceInfo.source]);
    if (ctx.mode === "tui") await furnishTerminal(session, ctx);
    await link.connect().catch((error) => session.say(`Kelpie is unavailable: ${explain(error)}`, "warning"));
    const { tools = manifest.defaultTools, worker } = session.welcome ?? {};
    if (!host)
      register(
        session,
        approver,
        tools.filter((tool) => !rivals.some(({ name }) => name === tool)),
      );
    if (worker && pi.getActiveTools().some((tool) => !worker.includes(tool))) pi.setActiveTools(worker);
  });

  // Pi asks for resources when every extension has started.
  pi.on("resources_discover", () => {
    guard.replaceBuiltInBash();
    setImmediate(() => session.ready());
  });
  pi.on("session_tree", () => {
    session.memo = null;
    // Going back to edit a prompt does not undo Esc.
    if (session.branch.isPaused) pi.appendEntry(PAUSED);
    // Even a move forwards needs a replay: catching up skips the lists' entries, as the daemon's own.
    link.wire?.close();
  });

  pi.on("message_update", ({ assistantMessageEvent: event }) => {
    const part = event.type === "toolcall_start" ? event.partial.content[event.contentIndex] : undefined;
    const tool = part?.type === "toolCall" ? manifest.tools.find(({ name }) => name === part.name) : undefined;
    if (!tool?.launches) return;
    link.wire?.tell({ naming: { tool: tool.name, heritage: heritage(session, true) } });
    prepareValidator(tool);
    indexPi();
  });

  pi.on("tool_execution_start", ({ toolName: tool, args }, ctx) => {
    if (!session.welcome?.worker) return;
    host?.setActiveWorker(ctx.sessionManager.getSessionId());
    const texts = Object.entries<unknown>(args ?? {}).filter(([, value]) => typeof value === "string");
    const starts = texts.slice(0, 20).map(([key, text]) => [key.slice(0, 200), String(text).slice(0, 200)]);
    session.catchUp();
    link.wire?.tell({ acting: { tool, arguments: Object.fromEntries(starts), usage: session.branch.usage } });
  });
  pi.on("tool_call", (event) => {
    const [pattern, reason] = session.welcome?.forbidden ?? [];
    if (!pattern || !reason || event.toolName !== "bash") return undefined;
    const matches = Array.from(String(event.input.command).matchAll(new RegExp(pattern, "g")));
    return matches.some(({ groups }) => groups?.hit) ? { block: true, reason } : undefined;
  });
  pi.on("tool_execution_end", ({ toolName }) => {
    host?.setActiveWorker(undefined);
    if (session.painter) link.wire?.tell({ acted: { tool: toolName } });
  });

  pi.on("ui_prompt_start", () => session.painter?.makeWay(true));
  pi.on("ui_prompt_end", () => session.painter?.makeWay(false));

  pi.on("session_shutdown", async ({ reason }, ctx) => {
    session.isEnding = false;
    session.catchUp();
    const farewell = await link.wire?.ask<string | null>({ leaving: { reason } }).catch(() => null);
    link.close();
    session.painter?.dispose();
    if (farewell && reason === "quit" && !host) process.once("exit", () => writeSync(2, `${farewell}\n`));
    else if (farewell) ctx.ui.notify(farewell, "info");
  });
}
