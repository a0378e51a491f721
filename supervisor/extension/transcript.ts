// Kelpie's calls and notices in Pi's transcript: in brief, and the whole text when expanded.
import { stripVTControlCharacters } from "node:util";
import type { ThemeColor } from "@earendil-works/pi-coding-agent";
import { type Component, truncateToWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import type { Session } from "./session.ts";

type Content = string | { type: string; text?: string }[];
type Headline = { tone: ThemeColor; text: string };

const MAX_HEADLINES = 8;

/** These come from session files and from arguments as the model writes them, so anything may be in them. */
const safe = (text: unknown) =>
  stripVTControlCharacters(String(text ?? "")).replace(/[^\P{Cc}\n]|[\u2028-\u202e]/gu, " ");
const linesOf = (content: Content) =>
  safe(typeof content === "string" ? content : content.map((part) => part.text ?? "").join("\n")).split("\n");

function block(lines: string[], wraps: boolean, margin = ""): Component {
  let drawn: { width: number; lines: string[] } | undefined;
  return {
    invalidate() {},
    render(width) {
      if (drawn?.width !== width) {
        const rows = wraps
          ? lines.flatMap((line) => wrapTextWithAnsi(line, Math.max(1, width - margin.length)))
          : lines;
        drawn = { width, lines: rows.map((row) => truncateToWidth(margin + row, width, "…")) };
      }
      return drawn.lines;
    },
  };
}

function argumentsOf(args: unknown, declared: string[]): [string, unknown][] {
  const all = declared.map((key): [string, unknown] => [key, (args as Record<string, unknown> | undefined)?.[key]]);
  return all.filter(([, value]) => value !== undefined && value !== null && value !== "");
}

/** Whom or what a call is about, and then the start of what it says. */
function subjectOf(given: [string, unknown][]): string {
  const texts = given.filter(([, value]) => typeof value === "string");
  const named = [...texts.filter(([key]) => key === "name"), ...texts.filter(([key]) => key !== "name")];
  return named
    .slice(0, 2)
    .map(([, value]) => safe(value).split("\n")[0])
    .join(" · ");
}

export function renderTranscript(session: Session): void {
  const { pi, manifest } = session;
  pi.registerMessageRenderer<{ headlines?: Headline[] }>("kelpie-notice", ({ content, details }, options, theme) => {
    const margin = " ".repeat(options.outputPad);
    const headlines = Array.isArray(details?.headlines) ? details.headlines : [];
    if (options.expanded || headlines.length === 0)
      return block(
        linesOf(content).map((line) => theme.fg("muted", line)),
        true,
        margin,
      );
    const known = (tone: ThemeColor) => (tone in theme.colors ? tone : "muted");
    const lines = headlines
      .slice(0, MAX_HEADLINES)
      .map(({ tone, text }) => `${theme.fg(known(tone), "◆")} ${linesOf(safe(text))[0]}`);
    const more = headlines.length > MAX_HEADLINES ? `${headlines.length - MAX_HEADLINES} more, ` : "";
    return block(
      [...lines, `  ${theme.fg("dim", more)}${options.keyHint("app.tools.expand", "to expand")}`],
      false,
      margin,
    );
  });

  pi.registerToolRenderer((name, next) => {
    const spec = manifest.tools.find((tool) => tool.name === name);
    if (!spec || session.taken.some(([taken]) => taken === name)) return next();
    const declared = Object.keys((spec.parameters as { properties: object }).properties);
    return {
      // Pi's own shell would put three rows of padding around each call.
      renderShell: "self",
      renderCall(args, theme, { expanded, isError, isPartial, outputPad }) {
        const sign = isPartial ? theme.fg("dim", "○") : isError ? theme.fg("error", "✗") : theme.fg("success", "●");
        const [title, margin] = [`${sign} ${theme.fg("toolTitle", theme.bold(name))}`, " ".repeat(outputPad)];
        const given = argumentsOf(args, declared);
        if (!expanded) return block([`${title} ${theme.fg("muted", subjectOf(given))}`], false, margin);
        const listed = given.flatMap(([key, value]) => {
          const text = safe(typeof value === "string" ? value : JSON.stringify(value));
          return `  ${theme.fg("dim", `${key}:`)} ${text}`.split("\n");
        });
        return block([title, ...listed], true, margin);
      },
      renderResult({ content }, { expanded }, theme, { isError, outputPad }) {
        const [lines, isWhole] = [linesOf(content), expanded || isError];
        const shown = (isWhole ? lines : lines.slice(0, 1)).map((line) =>
          theme.fg(isError ? "error" : expanded ? "toolOutput" : "dim", line),
        );
        if (shown.length < lines.length) shown[0] += theme.fg("dim", ` (${lines.length - 1} more)`);
        return block(shown, isWhole, " ".repeat(outputPad + 2));
      },
    };
  });
}
