// A command that the model gives to one of Kelpie's tools first passes every extension's checks for `bash`.
import type { ExtensionAPI, ExtensionToolContext } from "@earendil-works/pi-coding-agent";
import type { WorkspaceGuard } from "./workspace.ts";

/** Pi's `bash` rejects this value before it starts a process, and after all `tool_call` handlers have run. */
const INVALID_TIMEOUT = -1;

export class CommandApprover {
  /** By the ID of the calling tool: the command as it reached `bash`, or `null` while it has not. */
  private readonly approvedCommands = new Map<string, string | null>();

  constructor(
    pi: ExtensionAPI,
    private readonly guard: WorkspaceGuard,
  ) {
    // A blocked call has no `tool_result` event.
    pi.on("tool_result", ({ toolName, parentToolCallId = "", input }) => {
      if (toolName === "bash" && this.approvedCommands.has(parentToolCallId))
        this.approvedCommands.set(parentToolCallId, String(input.command));
    });
  }

  /** Returns `command` as the extensions have rewritten it, or throws their reason to block it. */
  async approveCommand(command: string, callId: string, ctx: ExtensionToolContext, signal?: AbortSignal) {
    const replacement = this.guard.findBashReplacement();
    if (replacement)
      throw new Error(
        `Nothing was started: ${replacement} replaces the bash tool, and Kelpie would run the command outside it. ` +
          "Leave the command out and have bash run it. The user can set kelpie.verify, which is not refused.",
      );
    // If an extension repairs the timeout, the first update still comes before the process starts.
    const controller = new AbortController();
    const options = {
      signal: AbortSignal.any([controller.signal, ...(signal ? [signal] : [])]),
      onUpdate: () => controller.abort(),
    };
    this.approvedCommands.set(callId, null);
    try {
      const { result } = await ctx.executeTool("bash", { command, timeout: INVALID_TIMEOUT }, options);
      const approvedCommand = this.approvedCommands.get(callId);
      if (typeof approvedCommand === "string") return approvedCommand;
      const reason = result.content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
      throw new Error(`Nothing was started: the command is blocked, as it would be for bash. ${reason}`);
    } finally {
      this.approvedCommands.delete(callId);
    }
  }
}
