// When a run is over. Pi counts as idle while other extensions still handle its end: they may yet edit files or
// start another run, and a wake-up would be put off where it cannot be taken back.
import { PAUSED } from "./branch.ts";
import { consult } from "./run.ts";
import type { Session } from "./session.ts";

/** Pi puts commands off as well, until those handlers have returned. So one of ours, with this argument, says when. */
export const SETTLED = "--settled";
/** Pi forgets what it has put off once one of those things fails. */
const ASK_AGAIN_MS = 10_000;
const LOOK_AGAIN_MS = 250;

/** Returns what to call when that command runs. */
export function followEndings(session: Session): () => void {
  const { pi, link, manifest } = session;
  let timer: NodeJS.Timeout | undefined;
  /** `/compact` aborts a run as Esc does. Only its beginning right after the end tells the two apart. */
  let abort: "none" | "ending" | "ended" | "toCompact" = "none";

  function ask(): void {
    clearTimeout(timer);
    if (link.isClosed || !session.isEnding) return;
    timer = setTimeout(ask, ASK_AGAIN_MS).unref();
    // Pi renames a command whose name another package has too.
    const own = pi.getCommands().find((it) => manifest.commands.some((spec) => spec.description === it.description));
    if (own) pi.sendUserMessage(`/${own.name} ${SETTLED}`, { expandPromptTemplates: true });
  }

  function conclude(): void {
    if (link.isClosed || !session.isEnding) return;
    clearTimeout(timer);
    const isIdle = session.ctx.isIdle();
    if (abort === "ended") abort = isIdle ? "none" : "toCompact";
    if (!isIdle || session.awaitsPrompt || link.failure) {
      timer = setTimeout(conclude, LOOK_AGAIN_MS).unref();
      return;
    }
    [session.isEnding, abort] = [false, "none"];
    const settled = () => ({ at: "settled" as const, answer: session.answer(), usage: session.branch.usage });
    void consult(session, () => (session.isAtRest ? settled() : undefined), "branch");
  }

  pi.on("before_agent_start", () => {
    abort = "none";
  });

  pi.on("agent_settled", ({ aborted }) => {
    [session.isRunning, session.isEnding, session.cutShort] = [false, true, aborted ? "aborted" : undefined];
    [session.isPrompting, session.carrying] = [false, []];
    abort = aborted ? "ending" : "none";
    if (aborted) session.memo = null;
    if (aborted && !session.welcome?.worker) pi.appendEntry(PAUSED);
    ask();
  });

  function compacted(): void {
    if (abort === "ended" || abort === "toCompact") {
      pi.appendEntry(PAUSED, false);
      session.cutShort = "compacted";
    }
    abort = "none";
  }

  pi.on("session_compact", compacted);
  // One that the user calls off with Esc leaves the session stopped.
  pi.on("session_compact_failed", ({ aborted }) => (aborted ? undefined : compacted()));

  return () => {
    if (link.isClosed) return;
    if (abort === "ending") abort = session.ctx.isIdle() ? "ended" : "none";
    // What else Pi had put off starts first.
    setImmediate(conclude);
  };
}
