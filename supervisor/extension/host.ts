// The extension that turns a Pi process into a host for headless workers.
import { AsyncLocalStorage } from "node:async_hooks";
import { readFileSync, realpathSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type {
  AgentSession,
  AgentSessionServices,
  ExtensionAPI,
  ExtensionContext,
} from "@earendil-works/pi-coding-agent";
import { ActivityRecord } from "./activity.ts";
import { dialogs } from "./dialogs.ts";
import { explain, Link, type Listener, type Wire } from "./link.ts";
import { inherited } from "./profile.ts";
import { createSession, hasForeignExtensions, loadServices } from "./services.ts";
import type { Hosting } from "./session.ts";
import { type Preparation, rehearsals, STUB_PROVIDER, stubProvider, warmUp } from "./warm-up.ts";
import type { Departure, Manifest, Opening, Push, Site } from "./wire.ts";

const STEP_PATIENCE_MS = 2000;
const SPARE_LIFE_MS = 60_000;
/** While the daemon is gone or hung nobody enforces budgets, so workers do not go on for long. */
const MAX_SILENT_TICKS = 24;
const TICK_MS = 5000;

/** One worker's instances of everything. It exists before the worker does if it was made as a spare. */
interface Berth {
  site: string;
  services: Promise<AgentSessionServices>;
  /** Its faults are traced to it. That slows every promise, so it is done only for other people's code. */
  isTraced?: boolean;
  worker?: string;
  token?: string;
  session?: AgentSession;
  opening?: Promise<void>;
  closing?: Promise<void>;
}

const exit = process.exit.bind(process);
const owner = new AsyncLocalStorage<Berth>();
const within = <T>(berth: Berth, work: () => T): T => (berth.isTraced ? owner.run(berth, work) : work());
/** Loading extensions may take long, and is no worker's fault. */
function getActiveWorkerId(): string | undefined {
  const berth = owner.getStore();
  return berth?.session && berth.worker;
}

class Host implements Listener, Hosting {
  readonly link: Link;
  private readonly berths = new Map<string, Berth>();
  private isWarm = false;
  private spares: Berth[] = [];
  private expiry: NodeJS.Timeout | undefined;
  private silentTicks = 0;

  constructor(
    private readonly id: string,
    private readonly ctx: ExtensionContext,
    private readonly manifest: Manifest,
    private readonly activity: ActivityRecord,
  ) {
    this.link = new Link(manifest, this);
    // Counted in ticks, so that a computer's sleep is not taken for silence.
    setInterval(() => {
      if (++this.silentTicks === MAX_SILENT_TICKS) void this.quit();
    }, TICK_MS).unref();
  }

  async greet(wire: Wire): Promise<void> {
    const env = { ...(process.env as Record<string, string>), ...inherited.secrets };
    await wire.ask({ host: { id: this.id, token: inherited.token ?? "", env, workers: [...this.berths.keys()] } });
    this.silentTicks = 0;
  }

  dropped(): void {
    if (this.berths.size === 0) exit(0);
  }

  push(push: Push): void {
    this.silentTicks = 0;
    if (push.type === "open") this.open(push.opening);
    else if (push.type === "prepare") this.prepare(push);
    else if (push.type === "ping") this.link.wire?.tell({ pong: {} });
    else if (push.type === "quit") void this.quit();
  }

  private async quit(): Promise<void> {
    await Promise.all(Array.from(this.berths.values(), (berth) => this.close(berth)));
    exit(0);
  }

  private berth(site: Site): Berth {
    const berth = { site: JSON.stringify(site) } as Berth;
    inherited.secrets = site.secrets;
    berth.services = hasForeignExtensions(site, this.manifest).then((isForeign) => {
      // They would take the host's folder for theirs.
      if (isForeign && realpathSync(site.cwd) !== realpathSync(".")) throw "misplaced" satisfies Departure;
      berth.isTraced = isForeign;
      if (isForeign) this.activity.startTracing(getActiveWorkerId);
      return within(berth, () => loadServices(site, this.manifest, this.ctx));
    });
    berth.services.catch(() => {});
    return berth;
  }

  private prepare(preparation: Preparation): void {
    if (this.spares.length < preparation.most) this.spares.push(this.berth(preparation.site));
    if (!this.isWarm) warmUp(preparation, this.manifest, () => this.berths.size > 0).catch(() => {});
    this.isWarm = true;
    clearTimeout(this.expiry);
    this.expiry = setTimeout(() => this.spares.splice(0).map((spare) => this.close(spare)), SPARE_LIFE_MS);
  }

  private open(opening: Opening): void {
    this.isWarm = true;
    const earlier = this.berths.get(opening.worker);
    // A daemon that died may have asked already. Opening it anew would abort its run.
    if (earlier && !earlier.closing) return;
    const spare = this.spares.find(({ site }) => site === JSON.stringify(opening.site));
    const berth = spare ?? this.berth(opening.site);
    this.spares = this.spares.filter((other) => other !== spare);
    berth.worker = opening.worker;
    berth.token = opening.token;
    this.berths.set(opening.worker, berth);
    berth.opening = berth.services.then(async (services) => {
      await earlier?.closing;
      berth.session = await within(berth, () => createSession(services, opening));
    });
    berth.opening
      .then(() => within(berth, () => this.bind(berth, opening)))
      .catch((error) => this.fail(berth, error === "misplaced" ? error : { unstartable: explain(error) }));
  }

  private async bind(berth: Berth, opening: Opening): Promise<void> {
    const { session } = berth;
    if (!session || berth.closing) return;
    await session.bindExtensions({
      ...(opening.attended && {
        mode: "rpc",
        uiContext: dialogs(session, opening.worker, this.link, () => !berth.closing),
      }),
      shutdownHandler: () => this.fail(berth, { died: "an extension shut its session down" }),
      onError: ({ event, error }) => {
        if (event === "send_user_message" && session.isIdle) this.fail(berth, { unstartable: error });
      },
    });
  }

  fail(berth: Berth | undefined, departure: Departure): void {
    if (!berth || berth.closing) return;
    const { worker } = berth;
    this.spares = this.spares.filter((spare) => spare !== berth);
    // Said first, or the abort would be taken for the worker's own.
    if (worker) this.link.use((wire) => wire.ask({ departed: { worker, departure } })).catch(() => {});
    void this.close(berth, this.link.wire?.ask({ pong: {} }));
  }

  private berthOf(session: ExtensionContext["sessionManager"]): Berth | undefined {
    const berth = this.berths.get(session.getSessionId());
    return berth?.session?.sessionManager === session && !berth.closing ? berth : undefined;
  }

  isOpen(session: ExtensionContext["sessionManager"]): boolean {
    return this.berthOf(session) !== undefined || rehearsals.has(session);
  }

  getToken(session: ExtensionContext["sessionManager"]): string | undefined {
    return this.berthOf(session)?.token;
  }

  setActiveWorker(workerId: string | undefined): void {
    if (!this.activity.isTracing) this.activity.setWorker(workerId);
  }

  end(session: ExtensionContext["sessionManager"]): void {
    const berth = this.berthOf(session);
    if (berth) void this.close(berth);
  }

  /** Disposing alone would leave MCP servers running. */
  private close(berth: Berth, first?: Promise<unknown>): Promise<void> {
    const patiently = (step: Promise<unknown> | undefined) =>
      Promise.race([step?.catch(() => {}), sleep(STEP_PATIENCE_MS)]);
    berth.closing ??= (async () => {
      await patiently(first);
      await patiently(berth.opening);
      await patiently(berth.session?.abort());
      await patiently(berth.session?.extensionRunner.emit({ type: "session_shutdown", reason: "quit" }));
      berth.session?.dispose();
      await patiently(berth.services.then(({ modelRuntime }) => modelRuntime.dispose()));
      if (berth.worker && this.berths.get(berth.worker) === berth) this.berths.delete(berth.worker);
    })();
    return berth.closing;
  }
}

/** What would end a Pi of the worker's own ends only that worker. */
function contain(host: Host): void {
  const crash = (error: unknown) => host.fail(owner.getStore(), { exited: `an extension failed: ${explain(error)}` });
  process.on("uncaughtException", crash).on("unhandledRejection", crash);
  process.exit = (code) => {
    const berth = owner.getStore();
    if (!berth) return exit(code);
    host.fail(berth, { exited: `an extension called process.exit(${code ?? 0})` });
    throw new Error("process.exit was called in a Kelpie worker");
  };
}

export default function kelpieHost(pi: ExtensionAPI): void {
  const { KELPIE_HOST: id = "", KELPIE_HOST_ACTIVITY: activityPath = "" } = process.env;
  const manifest: Manifest = JSON.parse(readFileSync(new URL("manifest.json", import.meta.url), "utf8"));
  // RPC mode does not start without a model. This one is never asked anything.
  pi.registerProvider(STUB_PROVIDER, stubProvider("openai-completions", 0));
  pi.on("session_start", (_, ctx) => {
    const host = new Host(id, ctx, manifest, new ActivityRecord(activityPath));
    Object.assign(globalThis, { kelpieHost: host });
    contain(host);
    host.link.connect().catch((error) => {
      console.error(explain(error));
      exit(1);
    });
  });
}
