// What Kelpie needs of a model request: optional parameters that stay optional, and the status of a failure.
import type { Session } from "./session.ts";

interface ToolDeclaration {
  name?: string;
  strict?: boolean | null;
}

export function followRequests(session: Session): void {
  const { pi, manifest } = session;

  pi.on("before_provider_request", ({ payload }) => {
    session.lastResponse = undefined;
    const { tools } = (payload ?? {}) as { tools?: ToolDeclaration[] };
    // The Responses API takes a missing `strict` for true, and then makes the model fill every parameter.
    for (const tool of Array.isArray(tools) ? tools : [])
      if (manifest.tools.some(({ name }) => name === tool.name) && isResponsesTool(tool)) tool.strict ??= false;
  });

  pi.on("after_provider_response", ({ status, headers }) => {
    session.lastResponse = { status, retryAfterMs: parseRetryAfter(headers) };
  });
}

/** Of the APIs that name a tool at its top level, only this one has `type: "function"` there. */
const isResponsesTool = (tool: object) => "type" in tool && tool.type === "function";

function parseRetryAfter(headers: Record<string, string | undefined>): number | null {
  const { "retry-after-ms": milliseconds, "retry-after": secondsOrDate = "" } = headers;
  const delay = Number(milliseconds) || Number(secondsOrDate) * 1000 || Date.parse(secondsOrDate) - Date.now();
  return delay > 0 && Number.isSafeInteger(Math.ceil(delay)) ? Math.ceil(delay) : null;
}
