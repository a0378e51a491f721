// What this Pi tells the daemon about itself.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import {
  type ExtensionAPI,
  type ExtensionContext,
  getAgentDir,
  hasTrustRequiringProjectResources,
  ProjectTrustStore,
  parseArgs,
} from "@earendil-works/pi-coding-agent";
import type { Session } from "./session.ts";
import type { Heritage, JsonValue, Profile } from "./wire.ts";

const globals = globalThis as { kelpieInherited?: { token: string | undefined; secrets: Record<string, string> } };
globals.kelpieInherited ??= { token: process.env.KELPIE_CREDENTIAL, secrets: {} };
delete process.env.KELPIE_CREDENTIAL;
/** What Kelpie has given this process. It stays out of `process.env`, which every command inherits. */
export const inherited = globals.kelpieInherited;

export function profile(pi: ExtensionAPI, ctx: ExtensionContext): Profile {
  const settings = pi.getSettings() as Record<string, JsonValue | undefined>;
  return {
    cwd: ctx.cwd,
    agentDir: getAgentDir(),
    mode: ctx.mode,
    trusted: ctx.isProjectTrusted(),
    tools: pi.getActiveTools(),
    commands: pi.getCommands().map(({ name }) => name),
    settings: { kelpie: settings.kelpie ?? null, "pi-tasks": settings["pi-tasks"] ?? null },
  };
}

const ownArgs = () => parseArgs(process.title === "pi" ? process.argv.slice(2) : []);
const isHosted = () => "kelpieHost" in globalThis;

/** Pi trusts unasked a folder with nothing to trust. That does not cover what a checkout or a worktree brings later. */
export function hasDecidedTrust(pi: ExtensionAPI, ctx: ExtensionContext): boolean {
  if (!ctx.isProjectTrusted()) return false;
  if (isHosted() || ownArgs().projectTrustOverride || hasTrustRequiringProjectResources(ctx.cwd)) return true;
  try {
    return new ProjectTrustStore(getAgentDir()).get(ctx.cwd) ?? pi.getSettings().defaultProjectTrust === "always";
  } catch {
    return false;
  }
}

/** How to start this same Pi again. An application that embeds Pi cannot be, so then it is the one on PATH. */
function command(): string[] {
  const script = process.argv[1];
  if (process.title !== "pi" || !script) return ["pi"];
  return script.startsWith("/$bunfs") ? [process.execPath] : [process.execPath, script];
}

/** The flags that choose extensions, skills and context, which a worker shares. */
function commandLine(): { flags: string[]; extensionFlags: string[]; apiKey: string | undefined } {
  const args = ownArgs();
  const each = (flag: string, values: (string | undefined)[] = []) =>
    values.flatMap((value) => (value === undefined ? [] : [flag, existsSync(value) ? resolve(value) : value]));
  const switches = {
    "--no-extensions": args.noExtensions,
    "--no-mcp": args.noMcp,
    "--no-skills": args.noSkills,
    "--no-prompt-templates": args.noPromptTemplates,
    "--no-context-files": args.noContextFiles,
  };
  const flags = [
    ...each("--extension", args.extensions),
    ...each("--skill", args.skills),
    ...each("--prompt-template", args.promptTemplates),
    ...each("--system-prompt", [args.systemPrompt]),
    ...each("--append-system-prompt", args.appendSystemPrompt),
    ...Object.entries(switches).flatMap(([flag, isOn]) => (isOn ? [flag] : [])),
  ];
  const extensionFlags = Array.from(args.unknownFlags, ([name, value]) =>
    value === true ? `--${name}` : `--${name}=${value}`,
  );
  return { flags, extensionFlags, apiKey: args.apiKey };
}

/** `whole`: with the models and tools, which only starting something needs. */
export function heritage({ pi, ctx, isTrusted }: Session, whole: boolean): Heritage {
  const name = (model: { provider: string; id: string }) => `${model.provider}/${model.id}`;
  const { flags, extensionFlags, apiKey } = commandLine();
  const env = { ...process.env, ...inherited.secrets } as Record<string, string>;
  // They may be keys, so they go with the environment, which is never stored. A host has its parent's there.
  if (extensionFlags.length > 0) env.KELPIE_FLAGS = JSON.stringify(extensionFlags);
  else if (!isHosted()) delete env.KELPIE_FLAGS;
  const { shellPath = "", shellCommandPrefix = "" } = pi.getSettings();
  Object.assign(env, { KELPIE_SHELL: shellPath, KELPIE_SHELL_PREFIX: shellCommandPrefix });
  env.KELPIE_SHELL_BIN = resolve(getAgentDir(), "bin");
  if (apiKey && ctx.model) {
    // The key belongs to the provider that Pi started with, whichever model is chosen later.
    const shared = globalThis as { kelpieKeyProvider?: string };
    shared.kelpieKeyProvider ??= ctx.model.provider;
    env.KELPIE_API_KEY = `${shared.kelpieKeyProvider}=${apiKey}`;
  }
  const { tools, excludeTools, noTools } = ownArgs();
  const active = pi.getActiveTools();
  const indirect = (whole ? pi.getAllTools() : []).filter(
    ({ exposure }) => exposure === "codemode" || exposure === "deferred",
  );
  return {
    pi: { command: command(), agentDir: getAgentDir(), flags },
    env,
    model: ctx.model ? name(ctx.model) : null,
    api: ctx.model?.api ?? null,
    thinking: pi.getThinkingLevel(),
    models: whole ? ctx.modelRegistry.getAvailable().map(name) : [],
    reachable: indirect.map((tool) => tool.name).filter((tool) => !active.includes(tool)),
    unrestricted: process.title === "pi" && !isHosted() && !(tools || excludeTools || noTools),
    trusted: isTrusted,
  };
}
