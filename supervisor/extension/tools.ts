// Kelpie's tools, which only forward. Their names, schemas and words come from the manifest.
import { validateToolArguments } from "@earendil-works/pi-ai";
import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { CommandApprover } from "./approval.ts";
import { explain } from "./link.ts";
import type { Session } from "./session.ts";
import type { JsonValue, ToolReply, ToolSpec } from "./wire.ts";

/** Long enough for Git to look at a very large checkout. */
const PATIENCE_MS = 60_000;
const WAIT_MS = 500;
const SET_ASIDE = "kelpieAsWritten";

type Arguments = Record<string, JsonValue>;
interface Schema {
  type: string;
  enum?: unknown[];
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
}

function conforms(value: unknown, schema: Schema): boolean {
  if (schema.items) return Array.isArray(value) && value.every((item) => conforms(item, schema.items as Schema));
  if (schema.properties)
    return typeof value === "object" && value !== null && misfits(value as Arguments, schema).length === 0;
  const isOfType = schema.type === "integer" ? Number.isInteger(value) : typeof value === schema.type;
  return isOfType && (schema.enum?.includes(value) ?? true);
}

function misfits(args: Arguments, { properties = {}, required = [] }: Schema): string[] {
  const isWanted = (name: string) => args[name] !== undefined || required.includes(name);
  return Object.entries(properties).flatMap(([name, schema]) =>
    isWanted(name) && !conforms(args[name], schema) ? [name] : [],
  );
}

/** Pi would reject what misses the schema. The daemon can often read it, or else say better what is wrong. */
function setAside(written: unknown, schema: Schema): Arguments {
  const args: Arguments = typeof written === "object" ? { ...written } : {};
  const aside: Arguments = {};
  for (const name of misfits(args, schema)) {
    aside[name] = args[name] ?? null;
    if (schema.required?.includes(name)) args[name] = "";
    else delete args[name];
  }
  return Object.keys(aside).length > 0 ? { ...args, [SET_ASIDE]: aside } : args;
}

interface Invocation {
  id: string;
  args: Arguments;
  signal: AbortSignal | undefined;
  approveCommand(command: string): Promise<string>;
}

async function call(session: Session, spec: ToolSpec, { id, args, signal, approveCommand }: Invocation) {
  const { [SET_ASIDE]: aside, ...plain } = args;
  let started = Date.now();
  let approved: string | null = null;
  while (true) {
    const heard = session.nudges.count;
    const reply: ToolReply = await session.link.use((wire) => {
      session.update(wire, "branch");
      if (spec.launches) session.update(wire, "launches");
      const given = { ...plain, ...(aside as Arguments | undefined) };
      const tool = {
        id,
        anchor: session.branch.anchor,
        name: spec.name,
        arguments: given,
        approved,
        waited: Math.max(0, Date.now() - started),
      };
      return wire.ask<ToolReply>({ tool }, PATIENCE_MS);
    });
    if (reply.result) return reply.result;
    if (reply.approve !== null) {
      approved = await approveCommand(reply.approve);
      // The user may have been asked.
      started = Date.now();
    } else if (reply.export) session.branch.exportTo(reply.export);
    else await session.nudges.after(heard, WAIT_MS, signal);
    if (signal?.aborted) throw new Error("The wait was interrupted. What was ordered still stands.");
  }
}

/** Pi compiles a tool's validator at its first call. This has it done while the model is still writing. */
export function prepareValidator({ name, description, parameters }: ToolSpec): void {
  const tool = { name, description, parameters: parameters as ToolDefinition["parameters"] };
  validateToolArguments(tool, {
    type: "toolCall",
    id: "",
    name,
    arguments: setAside({}, parameters as unknown as Schema),
  });
}

export function register(session: Session, approver: CommandApprover, names: string[]): void {
  for (const spec of session.manifest.tools.filter(({ name }) => names.includes(name))) {
    const tool: ToolDefinition = {
      name: spec.name,
      label: spec.name,
      description: spec.description,
      parameters: spec.parameters as ToolDefinition["parameters"],
      executionMode: spec.sequential ? "sequential" : "parallel",
      prepareArguments: (written) => setAside(written, spec.parameters as unknown as Schema),
      async execute(id, args, signal, _onUpdate, ctx) {
        const approveCommand = (command: string) => approver.approveCommand(command, id, ctx, signal);
        try {
          const { text, details, isError } = await call(session, spec, {
            id,
            args: args as Arguments,
            signal,
            approveCommand,
          });
          return { content: [{ type: "text", text }], details, isError };
        } catch (error) {
          throw new Error(session.link.failure ? `Kelpie is unavailable: ${explain(error)}` : explain(error));
        }
      },
    };
    session.pi.registerTool(tool);
  }
}
