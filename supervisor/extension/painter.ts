// Paints the daemon's frames with Pi's theme, and forwards keys, clicks and sizes.
import { isDeepStrictEqual } from "node:util";
import { copyToClipboard, type ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import {
  type Component,
  decodeKittyPrintable,
  getKeybindings,
  type OverlayHandle,
  type OverlayOptions,
  parseKey,
  type TUI,
  type TuiMouseEvent,
  truncateToWidth,
} from "@earendil-works/pi-tui";
import { explain, type Wire } from "./link.ts";
import type { Dialog, Frames, Input, Key, KeyNames, Push, Span, Surface } from "./wire.ts";

const NOTHING: Frames = { dock: null, panel: null, screen: null, placement: "fullWidth", closers: [], opened: 0 };
const ACTIONS = ["up", "down", "pageUp", "pageDown", "confirm", "cancel"] as const;

function keyOf(data: string): Key {
  const action = ACTIONS.find((name) => getKeybindings().matches(data, `tui.select.${name}`));
  const typed = decodeKittyPrintable(data) ?? data;
  return action ?? { named: /^[!-~]$/.test(typed) ? typed : (parseKey(data) ?? "") };
}

export class Painter {
  private tui: TUI | undefined;
  private wire: Wire | undefined;
  private frames = NOTHING;
  private size = "";
  private readonly overlays = new Map<Surface, { handle: OverlayHandle; layout: string }>();
  private isAsking = false;
  private isPrompting = false;
  private isAnsweringInput = false;
  /** The `opened` of the screen that the user closed last. */
  private closed: number | undefined;

  constructor(private readonly ui: ExtensionUIContext) {
    ui.setWidget("kelpie", (tui) => {
      this.tui = tui;
      return this.component("dock");
    });
  }

  connected(wire: Wire): void {
    this.wire = wire;
    const keys = ACTIONS.map((name) => [name, getKeybindings().getKeys(`tui.select.${name}`)[0] ?? ""]);
    wire.tell({ keys: Object.fromEntries(keys) as KeyNames });
    this.size = "";
    this.measure();
  }

  disconnected(): void {
    this.wire = undefined;
    this.show(NOTHING);
  }

  push(push: Push): void {
    if (push.type === "frames") this.show(push.frames);
    else if (push.type === "ask") void this.ask(push.title, push.dialog);
    else if (push.type === "copy") {
      copyToClipboard(push.text).then(
        () => this.send({ type: "copied", error: null }),
        (error) => this.send({ type: "copied", error: explain(error) }),
      );
    }
  }

  /** Any extension's dialog takes the keyboard, so it must not lie hidden under a screen. */
  makeWay(isPrompting: boolean): void {
    this.isPrompting = isPrompting;
    this.place();
  }

  private send(input: Input): void {
    this.isAnsweringInput = input.type !== "size";
    this.wire?.tell({ input });
  }

  private measure(): void {
    const { columns = 0, rows = 0 } = this.tui?.terminal ?? {};
    if (this.size === `${columns}x${rows}`) return;
    this.size = `${columns}x${rows}`;
    this.send({ type: "size", columns, rows });
  }

  private show(frames: Frames): void {
    this.frames = frames.opened === this.closed ? { ...frames, screen: null } : frames;
    this.place();
    // Pi spaces ordinary frames 16 ms apart, and has just drawn one for the key itself.
    if (this.isAnsweringInput) this.tui?.renderNow();
    else this.tui?.requestRender();
    this.isAnsweringInput = false;
  }

  /** Opens and closes the overlays to match the frames. A dialog needs the screen's place and its focus. */
  private place(): void {
    const { panel, screen, placement } = this.frames;
    const anchor = placement === "topCentre" ? "top-center" : "bottom-left";
    const wanted: [Surface, OverlayOptions | null][] = [
      ["panel", panel && { anchor: "top-right", width: panel.width, nonCapturing: true }],
      ["screen", screen && !this.isAsking && !this.isPrompting ? { anchor, width: screen.width } : null],
    ];
    for (const [surface, options] of wanted) {
      const [open, layout] = [this.overlays.get(surface), JSON.stringify(options)];
      if (open?.layout === layout) continue;
      open?.handle.hide();
      this.overlays.delete(surface);
      const handle = options && this.tui?.showOverlay(this.component(surface), options);
      if (handle) this.overlays.set(surface, { handle, layout });
    }
  }

  private async ask(title: string, dialog: Dialog): Promise<void> {
    const open = async () => {
      if (dialog.kind === "confirm") return (await this.ui.confirm(title, "")) ? "yes" : "no";
      if (dialog.kind === "select") return this.ui.select(title, dialog.options);
      return dialog.prefill ? this.ui.editor(title, dialog.prefill) : this.ui.input(title);
    };
    this.isAsking = true;
    this.place();
    const value = await open().catch(() => undefined);
    this.isAsking = false;
    this.send({ type: "reply", value: value?.slice(0, 200_000) ?? null });
    this.place();
  }

  private paint({ text, tone, bold, underline, selected }: Span): string {
    return this.ui.theme.style(text, { fg: tone, bold, underline, ...(selected && { bg: "selectedBg" }) });
  }

  private mouse(surface: Surface, { type, button, x, y, wheelDelta }: TuiMouseEvent) {
    const isOnRegion = this.frames[surface]?.regions.some((it) => it.y === y && x >= it.x && x < it.x + it.width);
    if (type === "wheel" && surface !== "dock")
      this.send({ type: "wheel", surface, rows: Math.round(wheelDelta ?? 0) });
    else if (button !== "left" || !isOnRegion) return undefined;
    else if (type === "click") this.send({ type: "click", surface, x, y });
    return { handled: true, render: false };
  }

  private key(data: string): void {
    const key = keyOf(data);
    this.send({ type: "key", key });
    // Waiting for the daemon would lose what is typed next, and for good if it hangs.
    if (!this.frames.closers.some((closer) => isDeepStrictEqual(closer, key))) return;
    this.closed = this.frames.opened;
    this.frames = { ...this.frames, screen: null };
    this.place();
  }

  private component(surface: Surface): Component {
    let drawn: { frame: unknown; width: number; lines: string[] } | undefined;
    return {
      render: (width) => {
        this.measure();
        const frame = this.frames[surface];
        if (drawn?.frame === frame && drawn.width === width) return drawn.lines;
        // Pi ends on a line that is too wide by its own measure, which may differ from the daemon's.
        const lines = (frame?.rows ?? []).map((row) =>
          truncateToWidth(row.map((span) => this.paint(span)).join(""), width, ""),
        );
        drawn = { frame, width, lines };
        return lines;
      },
      invalidate: () => {
        drawn = undefined;
      },
      handleMouse: (event) => this.mouse(surface, event),
      ...(surface === "screen" && { capturesViewportInput: true, handleInput: (data: string) => this.key(data) }),
    };
  }

  dispose(): void {
    this.disconnected();
    this.ui.setWidget("kelpie", undefined);
  }
}
