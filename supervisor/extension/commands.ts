// What the user types for Kelpie: slash commands and `@name text`.
import { randomUUID } from "node:crypto";
import { SETTLED } from "./ending.ts";
import { explain } from "./link.ts";
import type { Session } from "./session.ts";
import type { CommandReply } from "./wire.ts";

export function registerCommands(session: Session, onSettled: () => void): void {
  const { pi } = session;

  async function run(name: string, args: string): Promise<void> {
    if (args === SETTLED) return onSettled();
    const { text, confirm } = await session.ask<CommandReply>({ command: { name, args } }, "profile");
    if (text) session.say(text, "info");
    if (confirm && (await session.ctx.ui.confirm(confirm, ""))) await run(name, `${args} --yes`);
  }

  for (const { name, description, arguments: words } of session.manifest.commands) {
    pi.registerCommand(name, {
      description,
      getArgumentCompletions(prefix) {
        // A whole word offers nothing, so that Enter runs the command.
        const fitting = words.includes(prefix) ? [] : words.filter((word) => word.startsWith(prefix));
        return fitting.length > 0 ? fitting.map((value) => ({ value, label: value })) : null;
      },
      handler: (args) => run(name, args).catch((error) => session.say(explain(error), "error")),
    });
  }

  pi.on("input", async ({ text, source }, ctx) => {
    const mayBeOurs = text.startsWith("@") || (session.welcome?.worker && session.isRunning);
    if (source === "extension" || !mayBeOurs || session.link.failure) return undefined;
    try {
      const receipt = await session.ask<string | null>({ mention: { key: randomUUID(), text } }, "launches");
      if (receipt === null) return undefined;
      session.say(receipt, "info");
    } catch (error) {
      session.say(explain(error), "error");
      ctx.ui.setEditorText(text);
    }
    return { action: "handled" };
  });
}

/** Offers workers' names for an `@` that starts the input, ahead of Pi's files. */
export function completeNames(session: Session): void {
  session.ctx.ui.addAutocompleteProvider((files) => ({
    triggerCharacters: files.triggerCharacters ?? [],
    applyCompletion: (...args) => files.applyCompletion(...args),
    shouldTriggerFileCompletion: (...args) => files.shouldTriggerFileCompletion?.(...args) ?? true,
    async getSuggestions(lines, row, column, options) {
      const typed = row === 0 ? /^@(\S*)$/.exec(lines[0]?.slice(0, column) ?? "") : null;
      const asking = typed && session.link.wire?.ask<[string, string][]>({ completions: { prefix: typed[1] ?? "" } });
      const [names, others] = await Promise.all([
        asking?.catch(() => []),
        files.getSuggestions(lines, row, column, options),
      ]);
      if (!typed || !names?.length) return others;
      const workers = names.map(([name, description]) => ({ value: `@${name}`, label: name, description }));
      return { prefix: typed[0], items: [...workers, ...(others?.items ?? [])] };
    },
  }));
}
