// A host records whose code it runs in a file, which the daemon reads when the host blocks or runs out of memory.
import { createHook } from "node:async_hooks";
import { openSync, writeSync } from "node:fs";

const RECORD_LENGTH = 64;

export class ActivityRecord {
  private readonly descriptor: number;
  private workerId = "";
  isTracing = false;

  constructor(path: string) {
    this.descriptor = openSync(path, "w");
  }

  setWorker(workerId = ""): void {
    if (workerId === this.workerId) return;
    this.workerId = workerId;
    try {
      writeSync(this.descriptor, workerId.padEnd(RECORD_LENGTH), 0);
    } catch {
      // On a full disk the daemon finds no culprit, and restarts all the workers.
    }
  }

  /** From now on, the record follows each callback. That slows every promise. */
  startTracing(getWorkerId: () => string | undefined): void {
    if (!this.isTracing) createHook({ before: () => this.setWorker(getWorkerId()) }).enable();
    this.isTracing = true;
  }
}
