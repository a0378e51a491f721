// Pi's entry point. It stays this small because it is the one file that an upgrade cannot replace in time.
import { execFileSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Manifest } from "./wire.ts";

const read = (): Manifest => JSON.parse(readFileSync(new URL("manifest.json", import.meta.url), "utf8"));

/** If the binary has been replaced, it first writes the extension that belongs to it. */
function current(): Manifest {
  const manifest = read();
  try {
    const { size, mtimeNs } = statSync(manifest.binary.path, { bigint: true });
    if (`${size}:${mtimeNs}` === manifest.binary.stamp) return manifest;
    execFileSync(manifest.binary.path, ["--home", manifest.home, "refresh"], { stdio: "ignore", timeout: 5000 });
    return read();
  } catch {
    // The tools will say that the daemon cannot be started.
    return manifest;
  }
}

export default async function kelpie(pi: ExtensionAPI): Promise<void> {
  const manifest = current();
  const { bridge } = await import("./bridge.ts");
  bridge(pi, manifest);
}
