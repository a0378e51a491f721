// The connection to the daemon, which it starts when there is none. Every wait here has a deadline.
import { spawn } from "node:child_process";
import { createConnection, type Socket } from "node:net";
import type { Entry, Manifest, Push, Request } from "./wire.ts";

const PATIENCE_MS = 5000;

/** The connection ended before the reply came. The request is safe to send again. */
class Dropped extends Error {}

export const explain = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** JSON that serde accepts: it rejects the lone surrogates that JavaScript strings may hold. */
export function encode(value: unknown): string {
  const json = JSON.stringify(value);
  if (!json.includes("\\ud")) return json;
  return JSON.stringify(value, (_, part) => (typeof part === "string" ? part.toWellFormed() : part));
}

/** Shared by all the sessions of a host, so that they start one daemon between them. */
const shared = globalThis as { kelpieStarting?: Promise<void> | undefined };

function startDaemon({ binary, home }: Manifest): Promise<void> {
  shared.kelpieStarting ??= new Promise<void>((resolve, reject) => {
    const { HOME, PATH, TZ } = process.env;
    const daemon = spawn(binary.path, ["--home", home, "serve"], {
      cwd: "/",
      env: { HOME, PATH, TZ },
      detached: true,
      stdio: ["ignore", "ignore", "pipe"],
    });
    let complaint = "";
    const timer = setTimeout(() => daemon.stderr.destroy(), PATIENCE_MS);
    daemon.unref();
    daemon.on("error", (error) => reject(new Error(`${error.message}. Run \`kelpie install\` again`)));
    daemon.stderr.on("data", (chunk) => {
      complaint += chunk;
    });
    daemon.stderr.on("close", () => {
      clearTimeout(timer);
      if (complaint) reject(new Error(complaint.trim().replace(/^kelpie: /, "")));
      else resolve();
    });
  }).finally(() => {
    shared.kelpieStarting = undefined;
  });
  return shared.kelpieStarting;
}

function dial(path: string): Promise<Socket | undefined> {
  return new Promise((resolve) => {
    const socket = createConnection(path, () => resolve(socket));
    socket.on("error", () => resolve(undefined));
  });
}

export interface Listener {
  /** Says who we are, on each new connection. */
  greet(wire: Wire): Promise<void>;
  push(push: Push): void;
  append?(entries: Entry[]): void;
  dropped?(): void;
}

/** One connection. */
export class Wire {
  private readonly pending = new Map<number, { resolve(value: never): void; reject(error: Error): void }>();
  private lastId = 0;
  private partial = "";

  constructor(
    private readonly socket: Socket,
    private readonly listener: Listener,
    private readonly maxLine: number,
    private readonly onClose: () => void,
  ) {
    socket.setEncoding("utf8");
    socket.on("data", (chunk: string) => this.read(chunk));
    socket.on("close", () => this.close());
  }

  get isOpen(): boolean {
    return !this.socket.destroyed;
  }

  private read(chunk: string): void {
    const lines = chunk.split("\n");
    lines[0] = this.partial + lines[0];
    this.partial = lines.pop() ?? "";
    for (const line of lines) {
      if (this.socket.destroyed) return;
      try {
        this.receive(JSON.parse(line));
      } catch (error) {
        // Such as a full disk. Attaching again puts the daemon back in step with the session.
        this.close(new Error(explain(error)));
      }
    }
  }

  private receive(push: Push): void {
    if (push.type === "reply") {
      if (push.entries.length > 0) this.listener.append?.(push.entries);
      if (!this.socket.destroyed) this.pending.get(push.id)?.resolve(push.value as never);
    } else if (push.type !== "refusal") this.listener.push(push);
    else if (push.id === null) this.close(new Error(push.reason));
    else this.pending.get(push.id)?.reject(new Error(push.reason));
  }

  close(reason: Error = new Dropped("Kelpie's daemon went away")): void {
    this.socket.destroy();
    for (const waiter of this.pending.values()) waiter.reject(reason);
    this.onClose();
  }

  /** `json` is one encoded request. */
  write(json: string, id: number | null = null): void {
    if (json.length * 3 > this.maxLine && Buffer.byteLength(json) + 64 > this.maxLine) {
      throw new Error(`That is ${json.length} characters; a text may have at most 100,000.`);
    }
    if (!this.socket.destroyed) this.socket.write(`{"id":${id},"request":${json}}\n`);
  }

  tell(request: Request): void {
    this.write(encode(request));
  }

  ask<T>(request: Request, patienceMs = PATIENCE_MS): Promise<T> {
    const id = ++this.lastId;
    const timer = setTimeout(() => this.close(new Error("Kelpie's daemon did not answer in time")), patienceMs);
    return new Promise<T>((resolve, reject) => {
      if (this.socket.destroyed) throw new Dropped("Kelpie's daemon went away");
      this.pending.set(id, { resolve, reject });
      this.write(encode(request), id);
    }).finally(() => {
      clearTimeout(timer);
      this.pending.delete(id);
    });
  }
}

/** A connection that comes back by itself. */
export class Link {
  /** Set while greeted. */
  wire: Wire | undefined;
  /** Why the last attempt to connect failed. */
  failure: Error | undefined;
  private connecting: Promise<Wire> | undefined;
  private early: Promise<Wire | undefined> | undefined;
  private retry: NodeJS.Timeout | undefined;
  private pauseMs = 0;
  isClosed = false;

  constructor(
    private readonly manifest: Manifest,
    private readonly listener: Listener,
  ) {}

  private async hello(): Promise<Wire> {
    const { socket: path, protocol, maxLine } = this.manifest;
    const socket = (await dial(path)) ?? (await startDaemon(this.manifest).then(() => dial(path)));
    if (!socket) throw new Dropped("Kelpie's daemon does not listen");
    const wire: Wire = new Wire(socket, this.listener, maxLine, () => this.lose(wire));
    await wire.ask({ hello: { protocol } });
    return wire;
  }

  /** Starts the daemon and says hello while Pi is still loading. */
  anticipate(): void {
    this.early = this.hello().catch(() => undefined);
  }

  private async establish(): Promise<Wire> {
    for (let attempt = 1; ; attempt++) {
      let wire: Wire | undefined;
      try {
        const early = await this.early;
        this.early = undefined;
        wire = early?.isOpen ? early : await this.hello();
        if (this.isClosed) throw new Error("The session has ended.");
        await this.listener.greet(wire);
        return wire;
      } catch (error) {
        wire?.close();
        if (!(error instanceof Dropped) || attempt === 5) throw error;
      }
    }
  }

  connect(): Promise<Wire> {
    this.connecting ??= this.establish().then(
      (wire) => {
        [this.wire, this.failure] = [wire, undefined];
        if (this.isClosed) wire.close();
        return wire;
      },
      (error) => {
        [this.connecting, this.failure] = [undefined, error];
        this.reconnect();
        throw error;
      },
    );
    return this.connecting;
  }

  private lose(wire: Wire): void {
    if (wire !== this.wire) return;
    [this.wire, this.connecting] = [undefined, undefined];
    if (!this.isClosed) this.listener.dropped?.();
    this.reconnect();
  }

  private reconnect(): void {
    clearTimeout(this.retry);
    if (this.isClosed) return;
    this.pauseMs = this.failure ? Math.min(this.pauseMs * 2 + 100, 10_000) : 20;
    this.retry = setTimeout(() => this.connect().catch(() => {}), this.pauseMs).unref();
  }

  /** Runs `exchange` again if the connection ends under it. */
  async use<T>(exchange: (wire: Wire) => Promise<T>): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      const wire = this.wire ?? (await this.connect());
      try {
        return await exchange(wire);
      } catch (error) {
        if (!(error instanceof Dropped) || attempt === 8 || this.isClosed) throw error;
        wire.close();
      }
    }
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.retry);
    this.wire?.close();
  }
}

/** Lets a waiter sleep until the daemon has news, without missing news that came just before. */
export class Nudges {
  count = 0;
  private readonly sleepers = new Set<() => void>();

  ring(): void {
    this.count++;
    for (const wake of this.sleepers) wake();
  }

  after(count: number, mostMs: number, signal?: AbortSignal): Promise<void> {
    if (count !== this.count || signal?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        this.sleepers.delete(wake);
        signal?.removeEventListener("abort", wake);
        resolve();
      };
      const timer = setTimeout(wake, mostMs);
      this.sleepers.add(wake);
      signal?.addEventListener("abort", wake);
    });
  }
}
