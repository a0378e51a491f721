// Building a headless session as the `pi` command would, which the SDK's defaults do not.
import { dirname, join } from "node:path";
import {
  type AgentSession,
  type AgentSessionServices,
  type CreateAgentSessionFromServicesOptions,
  createAgentSessionFromServices,
  createAgentSessionServices,
  createCodemodeExtension,
  createMcpExtension,
  createToolSearchExtension,
  DefaultPackageManager,
  type ExtensionContext,
  getAgentDir,
  ModelRuntime,
  parseArgs,
  SessionManager,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import type { Manifest, Opening, Site } from "./wire.ts";

export const bridgeOf = ({ home }: Manifest) => join(home, "kelpie", "index.ts");
const settingsOf = ({ cwd, trusted }: Site) => SettingsManager.create(cwd, getAgentDir(), { projectTrusted: trusted });

/** Whether a session there loads any extension besides Pi's own and ours. */
export async function hasForeignExtensions(site: Site, manifest: Manifest): Promise<boolean> {
  const { extensions: named = [], noExtensions } = parseArgs(site.flags);
  const packages = new DefaultPackageManager({
    cwd: site.cwd,
    agentDir: getAgentDir(),
    settingsManager: settingsOf(site),
  });
  const found = noExtensions ? [] : (await packages.resolve(async () => "skip")).extensions;
  const paths = [...named, ...found.filter(({ enabled }) => enabled).map(({ path }) => path)];
  return paths.some((path) => !path.startsWith("builtin:") && !path.startsWith(dirname(bridgeOf(manifest))));
}

/** Nothing is shared between workers: disposing of a shared runtime or loader would break the others. */
export async function loadServices(
  site: Site,
  manifest: Manifest,
  host: ExtensionContext,
): Promise<AgentSessionServices> {
  const args = parseArgs(site.flags);
  // The services refresh the runtime themselves, once extensions have added their providers.
  const modelRuntime = await ModelRuntime.create({ refreshOnCreate: false });
  const llama = host.modelRegistry.getRegisteredNativeProvider("llama.cpp");
  if (llama && !args.noExtensions) modelRuntime.registerNativeProvider(llama);
  const builtIn = { builtin: true, replaceable: true };
  const services = await createAgentSessionServices({
    cwd: site.cwd,
    modelRuntime,
    settingsManager: settingsOf(site),
    extensionFlagValues: parseArgs([...site.flags, ...JSON.parse(site.secrets.KELPIE_FLAGS ?? "[]")]).unknownFlags,
    resourceLoaderOptions: {
      additionalExtensionPaths: [...(args.extensions ?? []), bridgeOf(manifest)],
      additionalSkillPaths: args.skills ?? [],
      additionalPromptTemplatePaths: args.promptTemplates ?? [],
      noExtensions: args.noExtensions ?? false,
      noSkills: args.noSkills ?? false,
      noPromptTemplates: args.noPromptTemplates ?? false,
      noContextFiles: args.noContextFiles ?? false,
      noThemes: true,
      disabledBuiltinExtensions: args.noMcp ? ["mcp"] : [],
      ...(args.systemPrompt && { systemPrompt: args.systemPrompt }),
      ...(args.appendSystemPrompt && { appendSystemPrompt: args.appendSystemPrompt }),
      extensionFactories: [
        { name: "codemode", factory: createCodemodeExtension(), ...builtIn },
        { name: "tool-search", factory: createToolSearchExtension(), ...builtIn },
        { name: "mcp", factory: createMcpExtension(), ...builtIn },
      ],
    },
  });
  // Pi would not start either, and the extension that failed may be one that restricts it.
  const failed = services.resourceLoader.getExtensions().errors.find(({ error }) => error.startsWith("Failed to load"));
  if (failed) throw new Error(`${failed.path}: ${failed.error}`);
  const [, provider, key] = /^([^=]+)=(.*)$/s.exec(site.secrets.KELPIE_API_KEY ?? "") ?? [];
  if (provider && key) await modelRuntime.setRuntimeApiKey(provider, key);
  return services;
}

export async function createSession(services: AgentSessionServices, opening: Opening): Promise<AgentSession> {
  const [provider = "", ...id] = opening.model.split("/");
  const model = services.modelRuntime.getModel(provider, id.join("/"));
  if (!model) throw new Error(`the model ${opening.model} is not available in ${services.cwd}`);
  const { session } = await createAgentSessionFromServices({
    services,
    model,
    sessionManager: SessionManager.open(opening.session, undefined, services.cwd),
    thinkingLevel: opening.thinking as NonNullable<CreateAgentSessionFromServicesOptions["thinkingLevel"]>,
    tools: opening.tools,
  });
  return session;
}
