// A host's first requests are slow, from lazy imports and compiling. While the parent's model is still writing
// its call, throwaway sessions go a worker's whole way, to a stub on loopback.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import {
  createAgentSessionFromServices,
  createAgentSessionServices,
  type ProviderConfig,
  SessionManager,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { bridgeOf } from "./services.ts";
import type { Manifest, Push } from "./wire.ts";

export type Preparation = Extract<Push, { type: "prepare" }>;

export const STUB_PROVIDER = "kelpie-host";
/** These are known to go where `baseUrl` says. Some others find their provider by themselves. */
const SAFE_APIS = ["openai-completions", "openai-responses", "anthropic-messages"];
const ROUNDS = 8;

export function stubProvider(api: string, port: number): ProviderConfig {
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const model = { id: "none", name: "none", reasoning: false, cost, contextWindow: 100_000, maxTokens: 1 };
  return { api, baseUrl: `http://127.0.0.1:${port}`, apiKey: "none", models: [{ ...model, input: ["text"] }] };
}

/** The throwaway sessions, which the bridge lets attach although they are no workers. */
export const rehearsals = new WeakSet<object>();

/** It loads none of the user's extensions, settings or context files. */
async function rehearse(provider: ProviderConfig, manifest: Manifest, { site, scratch }: Preparation): Promise<void> {
  const nothing = { noExtensions: true, noSkills: true, noPromptTemplates: true, noThemes: true, noContextFiles: true };
  const services = await createAgentSessionServices({
    // Another folder would make Pi forget the extensions that it has imported.
    cwd: site.cwd,
    settingsManager: SettingsManager.inMemory({ retry: { enabled: false } }, { projectTrusted: false }),
    resourceLoaderOptions: {
      ...nothing,
      systemPrompt: "",
      appendSystemPrompt: [],
      additionalExtensionPaths: [bridgeOf(manifest)],
      extensionFactories: [(pi) => pi.registerProvider(STUB_PROVIDER, provider)],
    },
  });
  const model = services.modelRuntime.getModel(STUB_PROVIDER, "none");
  if (model) {
    writeFileSync(scratch, `${JSON.stringify(SessionManager.inMemory().getHeader())}\n`);
    const sessionManager = SessionManager.open(scratch, undefined, site.cwd);
    const tools = ["read", "bash", "edit", "write", ...manifest.defaultTools];
    rehearsals.add(sessionManager);
    const { session } = await createAgentSessionFromServices({ services, model, sessionManager, tools });
    await session.bindExtensions({});
    await session.sendUserMessage("Warm up.").catch(() => {});
    await session.extensionRunner.emit({ type: "session_shutdown", reason: "quit" });
    session.dispose();
  }
  await services.modelRuntime.dispose();
}

export async function warmUp(preparation: Preparation, manifest: Manifest, hasWork: () => boolean): Promise<void> {
  const { api } = preparation;
  if (!api || !SAFE_APIS.includes(api)) return;
  const stub = createServer((socket) => {
    socket.on("error", () => {}).once("data", () => socket.end("HTTP/1.1 400 No\r\ncontent-length: 0\r\n\r\n"));
  });
  await once(stub.listen(0, "127.0.0.1"), "listening");
  const provider = stubProvider(api, (stub.address() as AddressInfo).port);
  try {
    for (let round = 0; round < ROUNDS && !hasWork(); round++) await rehearse(provider, manifest, preparation);
  } finally {
    stub.close();
  }
}
