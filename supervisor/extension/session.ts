// One Pi session's attachment to the daemon.
import { existsSync, realpathSync, writeSync } from "node:fs";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { append, type BranchReader } from "./branch.ts";
import { Link, type Listener, Nudges, type Wire } from "./link.ts";
import type { Painter } from "./painter.ts";
import { heritage, inherited, profile } from "./profile.ts";
import type { Answer, Attached, Entry, Level, Manifest, Memo, Push, Request } from "./wire.ts";

type Wake = Extract<Push, { type: "wake" }>;

export interface Hosting {
  isOpen(session: ExtensionContext["sessionManager"]): boolean;
  getToken(session: ExtensionContext["sessionManager"]): string | undefined;
  setActiveWorker(workerId: string | undefined): void;
  end(session: ExtensionContext["sessionManager"]): void;
}

/** Set by the host extension, in a process that runs headless workers. */
export const host = (globalThis as { kelpieHost?: Hosting }).kelpieHost;

export class Session implements Listener {
  readonly link: Link;
  readonly nudges = new Nudges();
  /** Both are set when the session starts, which is before anything here is used. */
  ctx!: ExtensionContext;
  branch!: BranchReader;
  painter: Painter | undefined;
  welcome: Extract<Attached, { welcome: unknown }>["welcome"] | undefined;
  /** Kelpie's tool names that other packages have registered. */
  taken: [string, string][] = [];
  /** Whether its workers may load the project's resources. */
  isTrusted = false;
  isFreshlyOpened = false;
  isRunning = false;
  /** From Pi's last event of a run until the daemon is told that it is over. */
  isEnding = false;
  /** What cut the last run short. */
  cutShort: "aborted" | "compacted" | undefined;
  /** Until then a prompt may be on its way through other extensions. One that takes it does not say so. */
  promptDue = 0;
  /** Of the last model request, if the provider has answered it. */
  lastResponse: { status: number; retryAfterMs: number | null } | undefined;
  guidance = "";
  memo: Memo | null = null;
  /** Letters that have been handed to Pi, and are not in the session yet. */
  carrying: string[] = [];
  /** The carried letters are a prompt, which has yet to be marked with them. */
  isPrompting = false;
  private isReady = false;
  private earlyWake: Wake | undefined;
  private told = { profile: "", heritageAt: undefined as string | null | undefined };

  constructor(
    readonly pi: ExtensionAPI,
    readonly manifest: Manifest,
  ) {
    this.link = new Link(manifest, this);
  }

  get isAtRest(): boolean {
    return !this.isRunning && !this.isEnding;
  }

  get awaitsPrompt(): boolean {
    return performance.now() < this.promptDue;
  }

  async greet(wire: Wire): Promise<void> {
    const { pi, ctx } = this;
    if (host?.isOpen(ctx.sessionManager) === false) throw new Error("This worker is being closed.");
    this.branch.replay(wire);
    const current = profile(pi, ctx);
    this.told = { profile: JSON.stringify(current), heritageAt: undefined };
    const attach = {
      session: ctx.sessionManager.getSessionId(),
      token: host?.getToken(ctx.sessionManager) ?? inherited.token ?? null,
      profile: current,
      heritage: heritage(this, false),
      hosted: host !== undefined,
      opened: this.isFreshlyOpened,
      warned: this.welcome !== undefined,
      rest: this.isAtRest ? this.answer() : null,
      taken: this.taken,
    };
    const attached = await wire.ask<Attached>({ attach }, 20_000);
    if ("refused" in attached) {
      if (attached.refused.quit) this.quit(attached.refused.reason);
      throw new Error(attached.refused.reason);
    }
    this.welcome = attached.welcome;
    this.isFreshlyOpened = false;
    this.painter?.connected(wire);
    this.nudges.ring();
  }

  /** Only a worker's words go anywhere. */
  answer(): Answer {
    const file = this.ctx.sessionManager.getSessionFile() ?? "";
    const isWorker = existsSync(file) && realpathSync(file).startsWith(realpathSync(this.manifest.home));
    const answer: Answer = isWorker
      ? this.branch.answer(this.manifest.answerLimit)
      : { stop: "stop", text: "", whole: null, error: null, failure: null };
    const failure = answer.failure && { ...answer.failure, ...this.lastResponse };
    return { ...answer, failure, stop: this.cutShort ?? answer.stop };
  }

  dropped(): void {
    this.painter?.disconnected();
    this.nudges.ring();
  }

  /** Brings the daemon up to date first. `launches`: the request may start a process. */
  update(wire: Wire, depth: "branch" | "profile" | "launches"): void {
    if (!this.branch.catchUp(wire) || depth === "branch") return;
    if (depth === "launches" && this.told.heritageAt === this.branch.anchor) return;
    const current = profile(this.pi, this.ctx);
    if (JSON.stringify(current) !== this.told.profile) wire.tell({ profile: current });
    this.told.profile = JSON.stringify(current);
    if (depth === "launches") {
      wire.tell({ heritage: heritage(this, true) });
      this.told.heritageAt = this.branch.anchor;
    }
  }

  ask<T>(request: Request, depth: "branch" | "profile" | "launches", patienceMs?: number): Promise<T> {
    return this.link.use((wire) => {
      this.update(wire, depth);
      return wire.ask<T>(request, patienceMs);
    });
  }

  catchUp(): void {
    if (this.link.wire) this.branch.catchUp(this.link.wire);
  }

  append(entries: Entry[]): void {
    // Entries that were meant for another branch are dropped, along with the connection.
    if (!this.link.wire || this.branch.catchUp(this.link.wire)) append(this.pi, entries);
  }

  push(push: Push): void {
    if (push.type === "append") this.append(push.entries);
    else if (push.type === "guidance") this.guidance = push.text;
    else if (push.type === "wake") this.wake(push);
    else if (push.type === "nudge") this.nudges.ring();
    else if (push.type === "notify") this.say(push.text, push.level);
    else if (push.type === "abort") this.ctx.abort();
    else if (push.type === "quit") this.quit();
    else this.painter?.push(push);
  }

  /** Other extensions have started too, so a run may begin. */
  ready(): void {
    this.isReady = true;
    if (this.earlyWake && this.link.wire) this.wake(this.earlyWake);
    this.earlyWake = undefined;
  }

  /** A wake-up that is not taken here is offered again, at a boundary or a moment later. */
  private wake(wake: Wake): void {
    const { note, letters, manner } = wake;
    this.earlyWake = this.isReady ? undefined : wake;
    this.catchUp();
    const isStale = letters.some((id) => this.branch.letters.has(id));
    if (!this.isReady || isStale || this.isPrompting || !this.isAtRest || this.awaitsPrompt || !this.ctx.isIdle())
      return;
    this.carrying = manner === "show" ? [] : letters;
    this.isPrompting = manner === "prompt";
    if (manner === "prompt") this.pi.sendUserMessage(note.content, { deliverAs: "steer" });
    else this.pi.sendMessage(note, { triggerTurn: manner === "turn" });
    this.catchUp();
  }

  private quit(reason?: string): void {
    if (host) {
      host.end(this.ctx.sessionManager);
      return;
    }
    if (reason) process.once("exit", () => writeSync(2, `Kelpie: ${reason}\n`));
    this.ctx.abort();
    this.ctx.shutdown();
  }

  say(text: string, level: Level): void {
    const { mode, ui } = this.ctx;
    if (mode === "tui" || mode === "rpc" || host) ui.notify(text, level);
    else if (level !== "info") writeSync(2, `${text}\n`);
    else writeSync(1, `${mode === "json" ? JSON.stringify({ type: "kelpie_output", text }) : text}\n`);
  }
}
