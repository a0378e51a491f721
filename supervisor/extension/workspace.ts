// In a confined session, each tool call first asks the daemon whether it may run, and commands go through `kelpie -c`.
import { homedir } from "node:os";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import {
  createBashToolDefinition,
  createLocalBashOperations,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { explain } from "./link.ts";
import type { Session } from "./session.ts";
import type { Preflight } from "./wire.ts";

const POLL_TIMEOUT_MS = 5000;
const WRITING_TOOLS = ["write", "edit"];

const quoteForShell = (word: string) => `'${word.replaceAll("'", "'\\''")}'`;

/** The file that Pi's own tools take `path` to mean. */
function resolveToolPath(path: string, directory: string): string {
  if (path.startsWith("file://")) return fileURLToPath(path);
  return resolve(directory, path.replace(/^~(?=\/|$)/, homedir));
}

export class WorkspaceGuard {
  /** What tells `kelpie -c` its policy. Set by the first call that may run. */
  private variables: Record<string, string> | undefined;
  private pendingNote: string | null = null;
  /** The path of this extension, once it has registered `bash`. */
  private ownBashPath: string | undefined;

  constructor(private readonly session: Session) {
    const { pi } = session;

    pi.on("tool_call", async ({ toolName, input }, { cwd, signal }) => {
      if (!session.welcome?.needsPreflight) return undefined;
      const { path, command } = input as { path?: unknown; command?: unknown };
      const isWrite = WRITING_TOOLS.includes(toolName) && typeof path === "string";
      const reason = await this.requestPermission(isWrite ? resolveToolPath(path, cwd) : null, signal);
      if (reason) return { block: true, reason };
      if (toolName === "bash" && typeof command === "string" && !this.ownsBash())
        Object.assign(input, { command: this.wrapCommand(command) });
      return undefined;
    });

    pi.on("tool_result", ({ content, parentToolCallId }) => {
      const text = this.pendingNote;
      if (!text || parentToolCallId) return undefined;
      this.pendingNote = null;
      return { content: [...content, { type: "text", text: `\n\n${text}` }] };
    });
  }

  /** Call it after every extension has started, so that it never shadows another one's `bash`. */
  replaceBuiltInBash(): void {
    const { pi, ctx, manifest, welcome } = this.session;
    if (!welcome?.needsPreflight || this.getBashSource()?.source !== "builtin") return;
    const options = { shellPath: manifest.binary.path };
    const tool = createBashToolDefinition(ctx.cwd, {
      ...options,
      spawnHook: (context) => ({ ...context, env: { ...context.env, ...this.variables } }),
    });
    pi.registerTool(tool as ToolDefinition);
    this.ownBashPath = this.getBashSource()?.path;

    // A command that the user types in the worker's pane. Pi has added the prefix already.
    pi.on("user_bash", async () => {
      if (await this.requestPermission(null, undefined)) return undefined;
      const { exec } = createLocalBashOperations(options);
      const env = { ...process.env, ...this.variables, KELPIE_SHELL_PREFIX: "" };
      return { operations: { exec: (command, directory, rest) => exec(command, directory, { ...rest, env }) } };
    });
  }

  /** The path of another extension that provides `bash`. */
  findBashReplacement(): string | undefined {
    const source = this.getBashSource();
    return source?.source === "builtin" || this.ownsBash() ? undefined : source?.path;
  }

  private getBashSource() {
    return this.session.pi.getAllTools().find(({ name }) => name === "bash")?.sourceInfo;
  }

  private ownsBash(): boolean {
    return this.ownBashPath !== undefined && this.ownBashPath === this.getBashSource()?.path;
  }

  /** For another extension's `bash`. If that runs in a container or over SSH, the policy is absent and not needed. */
  private wrapCommand(command: string): string {
    const { manifest } = this.session;
    const variables = Object.entries({ ...this.variables, KELPIE_SHELL_PREFIX: "" });
    const assignments = variables.map(([name, value]) => `${name}=${quoteForShell(value)}`).join(" ");
    const [policy, binary] = [this.variables?.KELPIE_WORKSPACE || manifest.home, manifest.binary.path];
    const confined = `${assignments} exec ${quoteForShell(binary)} -c ${quoteForShell(command)}`;
    return `if test -d ${quoteForShell(policy)}; then ${confined}; fi\n${command}`;
  }

  /** Waits for the worktree's set-up. Returns the reason if the call must not run. */
  private async requestPermission(writtenPath: string | null, signal: AbortSignal | undefined) {
    const { pi, link, nudges } = this.session;
    while (!signal?.aborted) {
      const nudgeCount = nudges.count;
      let reply: Preflight;
      try {
        reply = await link.use((wire) => wire.ask<Preflight>({ preflight: { writtenPath } }));
      } catch (error) {
        // Confinement does not need the daemon once it has said where the policy is.
        return this.variables && !writtenPath ? undefined : `Nothing was run: ${explain(error)}`;
      }
      if (reply.type === "refuse") return reply.reason;
      if (reply.type === "run") {
        const { shellPath = "", shellCommandPrefix = "" } = pi.getSettings();
        if (!this.variables) this.pendingNote = reply.note;
        this.variables = { ...reply.variables, KELPIE_SHELL: shellPath, KELPIE_SHELL_PREFIX: shellCommandPrefix };
        return undefined;
      }
      await nudges.after(nudgeCount, POLL_TIMEOUT_MS, signal);
    }
    return "Nothing was run: the wait for the worktree's set-up was interrupted.";
  }
}
