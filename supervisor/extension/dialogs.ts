// Dialogs that extensions open in a headless worker. They go to the user, and are never answered for them.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { AgentSession, ExtensionUIContext, ExtensionUIDialogOptions } from "@earendil-works/pi-coding-agent";
import type { Link } from "./link.ts";
import type { Dialog } from "./wire.ts";

const POLL_MS = 250;

export function dialogs(session: AgentSession, worker: string, link: Link, isOpen: () => boolean): ExtensionUIContext {
  async function ask(text: string, dialog: Dialog, options?: ExtensionUIDialogOptions): Promise<string | undefined> {
    const key = randomUUID();
    const deadline = Date.now() + (options?.timeout ?? Number.POSITIVE_INFINITY);
    let answer: string | null = null;
    while (answer === null && isOpen() && !options?.signal?.aborted && Date.now() < deadline) {
      const asking = link.use((wire) => wire.ask<string | null>({ dialog: { worker, key, text, dialog } }));
      answer = await asking.catch(() => null);
      if (answer === null) await sleep(POLL_MS);
    }
    await link.use((wire) => wire.ask({ dialogClosed: { worker, key } })).catch(() => {});
    return answer ?? undefined;
  }

  return {
    ...session.extensionRunner.getUIContext(),
    confirm: async (title, message, options) =>
      (await ask(`${title}\n${message}`.trim(), { kind: "confirm" }, options)) === "yes",
    select: (title, choices, options) => ask(title, { kind: "select", options: choices }, options),
    input: (title, _placeholder, options) => ask(title, { kind: "input", prefill: "" }, options),
    editor: (title, prefill = "") => ask(title, { kind: "input", prefill }),
  };
}
