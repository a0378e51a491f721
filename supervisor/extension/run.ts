// The boundaries of a run. At each, the daemon says what to append and whether to go on.
import { createHash } from "node:crypto";
import {
  type BoundaryResult,
  type BoundaryState,
  getAgentDir,
  loadProjectContextFiles,
  type TurnEndEvent,
} from "@earendil-works/pi-coding-agent";
import type { Session } from "./session.ts";
import type { Moment, Verdict } from "./wire.ts";

const WAIT_MS = 5000;
const PROMPT_PATIENCE_MS = 10_000;

function digest({ message, toolResults }: TurnEndEvent): string | null {
  if (message.role !== "assistant" || toolResults.length === 0) return null;
  const calls = message.content.flatMap((part) => (part.type === "toolCall" ? [[part.name, part.arguments]] : []));
  return createHash("sha1")
    .update(JSON.stringify([calls, toolResults.map(({ content }) => content)]))
    .digest("base64");
}

/** Without a daemon there is no verdict, and Pi carries on as it would without Kelpie. */
export async function consult(session: Session, now: () => Moment | undefined, depth: "branch" | "profile") {
  const { link } = session;
  if (link.failure || link.isClosed) return undefined;
  try {
    const verdict = await link.use(async (wire) => {
      session.update(wire, depth);
      const moment = now();
      return moment && wire.ask<Verdict>({ boundary: { moment, memo: session.memo, carrying: session.carrying } });
    });
    if (verdict) session.memo = verdict.memo;
    if (verdict?.warning) session.say(verdict.warning, "warning");
    if (verdict?.next === "abort") session.ctx.abort();
    return verdict;
  } catch {
    return undefined;
  }
}

export function followRuns(session: Session): void {
  const { pi, link, nudges } = session;
  let isUsersPrompt = false;
  /** Notes were given for a request that has yet to be made. A later extension may have called it off. */
  let isUnread = false;
  /** Read once, as Pi reads its own, so that the provider's cache holds. */
  let outer: ReturnType<typeof loadProjectContextFiles> | undefined;

  function outcome(event: BoundaryState, verdict: Verdict | undefined): BoundaryResult | undefined {
    if (!verdict?.notes.length || session.ctx.signal?.aborted) return undefined;
    const entries = [...event.entries, ...verdict.notes.map((note) => ({ type: "custom_message" as const, ...note }))];
    isUnread = verdict.next === "continue";
    return { entries, continue: event.continue || verdict.next === "continue" };
  }

  // Input counts only if it goes on to start a run.
  pi.on("input", ({ source, streamingBehavior, text, images = [] }, ctx) => {
    if (streamingBehavior) return undefined;
    if (ctx.isIdle()) {
      isUsersPrompt = source !== "extension";
      session.promptDue = performance.now() + PROMPT_PATIENCE_MS;
      return undefined;
    }
    if (!session.isRunning || source !== "interactive") return undefined;
    // A wake-up came while an earlier extension held this prompt, which Pi would now drop.
    pi.sendUserMessage([{ type: "text", text }, ...images], { deliverAs: "steer", expandPromptTemplates: true });
    return { action: "handled" };
  });

  // An extension that holds the prompt may be asking the user about it.
  pi.on("ui_prompt_start", () => {
    if (session.awaitsPrompt) session.promptDue = Infinity;
  });
  pi.on("ui_prompt_end", () => {
    session.promptDue = Math.min(session.promptDue, performance.now() + PROMPT_PATIENCE_MS);
  });

  pi.on("before_agent_start", async (event) => {
    const user = isUsersPrompt && event.messageType === "user";
    isUsersPrompt = false;
    [session.isRunning, session.isEnding, session.promptDue] = [true, false, 0];
    if (user) session.memo = null;
    const verdict = await consult(session, () => ({ at: "start", user }), "profile");
    for (const note of verdict?.notes ?? []) pi.sendMessage(note, { deliverAs: "nextTurn" });
    const options = event.systemPromptOptions;
    if (session.guidance) options.sections.kelpie = session.guidance;
    if (!session.welcome?.context) return;
    outer ??= loadProjectContextFiles({ cwd: session.welcome.context, agentDir: getAgentDir() });
    const own = options.contextFiles.filter((file) => !outer?.some(({ path }) => path === file.path));
    options.contextFiles = [...outer, ...own];
  });

  pi.on("message_end", ({ message }) => {
    if (message.role === "assistant") return undefined;
    // Pi saves the message after this handler, and only then is it delivered.
    if (message.role !== "system") setImmediate(() => session.catchUp());
    if (message.role !== "user" || !session.isPrompting) return undefined;
    session.isPrompting = false;
    return { message: Object.assign({ kelpieLetters: session.carrying }, message) };
  });

  pi.on("turn_start", () => {
    isUnread = false;
    session.catchUp();
  });

  // Waiting happens here if it can, not before settling, because here an abort interrupts it.
  pi.on("turn_end", async (event, { signal }) => {
    if (!session.isPrompting) session.carrying = [];
    const calls = event.toolResults.map(({ toolName }) => toolName);
    const completed = event.outcome === "completed" && !signal?.aborted;
    const turn = { at: "turn" as const, calls, digest: session.welcome?.worker ? digest(event) : null, completed };
    while (true) {
      const heard = nudges.count;
      const verdict = await consult(session, () => ({ ...turn, usage: session.branch.usage }), "branch");
      const isOtherwiseBusy = event.continue || session.ctx.hasPendingMessages() || signal?.aborted;
      if (verdict?.next !== "wait" || isOtherwiseBusy) return outcome(event, verdict);
      await nudges.after(heard, WAIT_MS, signal);
    }
  });

  pi.on("session_compact", async ({ willRetry }) => {
    const verdict = await consult(session, () => ({ at: "compacted", retrying: willRetry }), "branch");
    if (!session.isRunning) return;
    for (const note of verdict?.notes ?? []) pi.sendMessage(note, { deliverAs: "steer" });
  });

  pi.on("agent_before_settle", async (event, ctx) => {
    if (link.isClosed) return undefined;
    if (isUnread && event.outcome === "completed" && event.context.canContinue) return { continue: true };
    const isQueued = () => event.context.pendingMessages.length > 0 || ctx.hasPendingMessages();
    const isFree = () => event.outcome !== "aborted" && !event.continue && !isQueued() && !ctx.signal?.aborted;
    while (true) {
      const heard = nudges.count;
      const verdict = await consult(session, () => ({ at: "settling", free: isFree() }), "profile");
      if (verdict?.next !== "wait") return outcome(event, verdict);
      await nudges.after(heard, WAIT_MS, ctx.signal);
    }
  });
}
