// Reading Pi's active branch for the daemon, and appending what the daemon hands back.

import { writeFileSync } from "node:fs";
import { isRetryableAssistantError } from "@earendil-works/pi-ai";
import {
  convertToLlm,
  type ExtensionAPI,
  type ExtensionContext,
  type SessionEntry,
} from "@earendil-works/pi-coding-agent";
import { encode, type Wire } from "./link.ts";
import type { Answer, Entry, Fact, Usage } from "./wire.ts";

export const PAUSED = "kelpie-paused";
const USAGE_KIND = "kelpie";
const CHUNK_CHARS = 200_000;
/** No valid entry is this large. */
const MAX_FACT_CHARS = 1_000_000;

type PiUsage = Parameters<ExtensionAPI["appendUsage"]>[0]["usage"];
type Assistant = Extract<Extract<SessionEntry, { type: "message" }>["message"], { role: "assistant" }>;
type Marks = { kelpieLetters?: unknown; kelpieShown?: unknown; state?: { revision?: unknown } } | null | undefined;

const NOTHING: Usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, cost: 0 };

function plus(sum: Usage, more: PiUsage | undefined): Usage {
  if (!more) return sum;
  const add = (key: Exclude<keyof Usage, "cost">) => sum[key] + (Number(more[key]) || 0);
  const cost = sum.cost + (Number(more.cost?.total) || 0);
  return {
    input: add("input"),
    output: add("output"),
    cacheRead: add("cacheRead"),
    cacheWrite: add("cacheWrite"),
    cost,
  };
}

function forPi({ cost, ...tokens }: Usage): PiUsage {
  const totalTokens = tokens.input + tokens.output + tokens.cacheRead + tokens.cacheWrite;
  return { ...tokens, totalTokens, cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: cost } };
}

const isTaskResult = (entry: SessionEntry) =>
  entry.type === "message" && entry.message?.role === "toolResult" && entry.message.toolName === "task_list";

function marksOf(entry: SessionEntry): Marks {
  if (entry.type === "custom_message") return entry.details as Marks;
  if (entry.type !== "message") return undefined;
  return (entry.message?.role === "toolResult" ? entry.message.details : entry.message) as Marks;
}

function shownBy(entry: SessionEntry): number | undefined {
  const revision = isTaskResult(entry) ? marksOf(entry)?.state?.revision : marksOf(entry)?.kelpieShown;
  return Number.isFinite(revision) ? (revision as number) : undefined;
}

export class BranchReader {
  /** What this session itself has used. */
  usage = NOTHING;
  /** The entry of the latest assistant message. */
  anchor: string | null = null;
  /** The user has pressed Esc, and has not spoken since. */
  isPaused = false;
  readonly letters = new Set<string>();
  private said: Assistant | undefined;
  private cursor: string | null = null;

  constructor(private readonly session: ExtensionContext["sessionManager"]) {}

  /** Sends the whole branch. */
  replay(wire: Wire): void {
    [this.usage, this.anchor, this.said, this.isPaused] = [NOTHING, null, undefined, false];
    this.letters.clear();
    const facts = this.read(this.session.getBranch(), true);
    // Pi's totals span all branches, so what has been added to them does too.
    for (const entry of this.session.getEntries()) {
      if (entry.type !== "usage" || entry.kind !== USAGE_KIND) continue;
      facts.push({ billed: { note: String(entry.note), usage: plus(NOTHING, entry.usage) } });
    }
    send(wire, facts);
  }

  /** Sends what has been appended since. If the branch has moved instead, the connection starts afresh. */
  catchUp(wire: Wire): boolean {
    const added: SessionEntry[] = [];
    for (let id = this.session.getLeafId(); id !== this.cursor;) {
      const entry = id === null ? undefined : this.session.getEntry(id);
      if (!entry) {
        wire.close();
        return false;
      }
      added.push(entry);
      id = entry.parentId;
    }
    send(wire, this.read(added.reverse(), false));
    return true;
  }

  /** `whole`: also the entries that came from the daemon, which it knows unless it is replaying. */
  private read(entries: SessionEntry[], whole: boolean): Fact[] {
    const facts: Fact[] = [];
    const stored = new Set<unknown>();
    let latest: unknown;
    for (const entry of entries) {
      const marks = marksOf(entry);
      const shown = shownBy(entry);
      if (entry.type === "custom") {
        if (entry.customType === PAUSED) facts.push({ paused: entry.data !== false });
        if (whole && entry.customType === "pi-tasks-state") facts.push({ works: entry.data ?? null });
        if (whole && entry.customType === "task-list-state") {
          const state = (entry.data as Marks)?.state;
          latest = state?.revision;
          stored.add(latest);
          facts.push({ tasks: state ?? null });
        }
      } else if (entry.type === "compaction") facts.push({ compacted: true });
      else if (entry.type === "message" && entry.message?.role === "user") facts.push({ paused: false });
      else if (entry.type === "message" && entry.message?.role === "assistant") {
        [this.said, this.anchor] = [entry.message, entry.id];
        const { content } = entry.message;
        if (Array.isArray(content) && content.some((part) => part?.type === "toolCall"))
          facts.push({ anchor: entry.id });
      }
      // A result is saved when its slowest sibling call ends, which may be after the user has edited the list.
      const isOvertaken = shown !== latest && stored.has(shown);
      if (whole && isTaskResult(entry) && !isOvertaken) facts.push({ tasks: marks?.state ?? null });
      if (shown !== undefined) facts.push({ shown });
      if (marks?.kelpieShown !== undefined) facts.push({ compacted: false });
      if (Array.isArray(marks?.kelpieLetters)) {
        const letters = marks.kelpieLetters.map(String);
        for (const id of letters) this.letters.add(id);
        facts.push({ letters });
      }
      if (entry.type !== "usage" || entry.kind !== USAGE_KIND) {
        this.usage = plus(
          this.usage,
          ((entry.type === "message" ? entry.message : entry) as { usage?: PiUsage })?.usage,
        );
      }
    }
    if (entries.some((entry) => entry.type === "compaction")) {
      facts.push({
        shown:
          this.session
            .buildContextEntries()
            .map(shownBy)
            .findLast((it) => it !== undefined) ?? 0,
      });
    }
    this.isPaused = facts.findLast((fact) => "paused" in fact)?.paused ?? this.isPaused;
    this.cursor = this.session.getLeafId();
    return facts;
  }

  /** The session's last words. What is past `limit` goes to a file beside the session's. */
  answer(limit: number): Answer {
    const { content = [], stopReason, errorMessage } = this.said ?? {};
    const text = content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
    const stop = (["stop", "length", "error", "aborted"] as const).find((it) => it === stopReason) ?? "unfinished";
    const whole = text.length > limit ? `${this.session.getSessionFile()}.${this.anchor}.md` : null;
    if (whole) writeFileSync(whole, text);
    const failure =
      this.said && stop === "error"
        ? { status: null, retryAfterMs: null, isRetryable: isRetryableAssistantError(this.said) }
        : null;
    return { stop, text: text.slice(0, limit), whole, error: errorMessage?.slice(0, limit) ?? null, failure };
  }

  /** Writes the conversation before the current message as entries for another session. */
  exportTo(path: string): void {
    const all = convertToLlm(this.session.buildSessionProjection().messages);
    const earlier = all
      .slice(
        0,
        all.findLastIndex(({ role }) => role === "assistant"),
      )
      .filter(({ role }) => role !== "system");
    const id = (index: number) => (index < 0 ? null : index.toString(16).padStart(8, "0"));
    const lines = earlier.map((original, index) => {
      // Its cost and its lists are the parent's.
      const message = {
        ...original,
        details: undefined,
        usage: original.role === "assistant" ? forPi(NOTHING) : undefined,
      };
      const timestamp = new Date().toISOString();
      return `${JSON.stringify({ type: "message", id: id(index), parentId: id(index - 1), timestamp, message })}\n`;
    });
    writeFileSync(path, lines.join(""));
  }
}

function send(wire: Wire, facts: Fact[]): void {
  let chunk = "";
  for (const [index, fact] of facts.entries()) {
    const json = encode(fact);
    if (json.length <= MAX_FACT_CHARS) chunk += chunk ? `,${json}` : json;
    if (chunk && (chunk.length >= CHUNK_CHARS || index === facts.length - 1)) {
      wire.write(`{"facts":[${chunk}]}`);
      chunk = "";
    }
  }
}

export function append(pi: ExtensionAPI, entries: Entry[]): void {
  for (const entry of entries) {
    if (entry.type === "custom") pi.appendEntry(entry.customType, entry.data);
    else
      pi.appendUsage({
        kind: USAGE_KIND,
        provider: entry.provider,
        model: entry.model,
        note: entry.note,
        usage: forPi(entry.usage),
      });
  }
}
