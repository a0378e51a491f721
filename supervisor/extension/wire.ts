// Generated from the Rust types by `UPDATE_WIRE=1 cargo test --lib wire`.

export type Answer = { stop: Stop, text: string, 
/**
 * The file with the whole text, if `text` is only its start.
 */
whole: string | null, error: string | null, failure: RequestFailure | null, };

export type Attach = { session: string, 
/**
 * Kelpie gives one to each process that it starts to hold a session.
 */
token: string | null, profile: Profile, heritage: Heritage, hosted: boolean, 
/**
 * The user has just opened this session, as opposed to a reload or a new connection.
 */
opened: boolean, 
/**
 * This bridge has attached before, so the user has seen its warnings.
 */
warned: boolean, 
/**
 * Its last words, if it is idle.
 */
rest: Answer | null, 
/**
 * Kelpie's tool names that other packages have taken, each with that package.
 */
taken: Array<[string, string]>, };

export type Attached = { "welcome": { tools: Array<string>, worker: Array<string> | null, 
/**
 * A folder whose context files apply besides the session's own.
 */
context: string | null, 
/**
 * A pattern whose group `hit` finds the shell commands to refuse, and the reason.
 */
forbidden: [string, string] | null, 
/**
 * The session's commands are confined, and it sends `preflight` before each tool call.
 */
needsPreflight: boolean, } } | { "refused": { reason: string, quit: boolean, } };

export type Binary = { path: string, stamp: string, };

export type Boundary = { moment: Moment, memo: Memo | null, carrying: Array<string>, };

export type CommandReply = { text: string | null, 
/**
 * A question for the user. If they agree, the command is sent again with `--yes`.
 */
confirm: string | null, };

export type CommandSpec = { name: string, description: string, arguments: Array<string>, };

export type Departure = "dropped" | "quit" | "hungUp" | { "died": string } | { "exited": string } | { "evicted": { cause: string, has_lost_result: boolean, } } | { "unstartable": string } | "misplaced";

export type Dialog = { "kind": "confirm" } | { "kind": "select", options: Array<string>, } | { "kind": "input", prefill: string, };

export type Entry = { "type": "custom", customType: string, data: JsonValue, } | { "type": "usage", provider: string, model: string, note: string, usage: Usage, };

export type Env = { [key in string]: string };

export type Envelope = { id: number | null, request: Request, };

export type Fact = { "works": unknown } | { "tasks": unknown } | { "anchor": string } | { "letters": Array<string> } | { "billed": { note: string, usage: Usage, } } | { "paused": boolean } | { "shown": number } | { "compacted": boolean };

export type Frame = { 
/**
 * The columns that it wants. No row is wider.
 */
width: number, rows: Array<Array<Span>>, regions: Array<Region>, };

export type Frames = { 
/**
 * The widget above the editor.
 */
dock: Frame | null, 
/**
 * Floats at the top right, and takes no keys.
 */
panel: Frame | null, 
/**
 * Has the keyboard.
 */
screen: Frame | null, 
/**
 * Where `screen` goes.
 */
placement: Placement, 
/**
 * On these the bridge takes `screen` away at once, so that the next keys are the editor's.
 */
closers: Array<Key>, 
/**
 * When `screen` was opened, which tells a new one from a late frame of one that was closed.
 */
opened: number, };

export type Heritage = { pi: PiSetup, env: Env, 
/**
 * As `provider/id`, like `models`.
 */
model: string | null, api: string | null, thinking: string, models: Array<string>, 
/**
 * Tools that are not active, yet can be reached through codemode or tool search.
 */
reachable: Array<string>, 
/**
 * Nothing limits its tools, so it will have those of MCP servers that are still connecting.
 */
unrestricted: boolean, 
/**
 * The project is trusted by a decision, not merely because it had nothing to trust when Pi started.
 */
trusted: boolean, };

export type Input = { "type": "size", columns: number, rows: number, } | { "type": "key", key: Key, } | { "type": "click", surface: Surface, x: number, y: number, } | { "type": "wheel", surface: Surface, rows: number, } | { "type": "reply", value: string | null, } | { "type": "copied", error: string | null, };

export type JsonValue = number | string | boolean | Array<JsonValue> | { [key in string]: JsonValue } | null;

export type Key = "up" | "down" | "pageUp" | "pageDown" | "confirm" | "cancel" | { "named": string };

export type KeyNames = { up: string, down: string, pageUp: string, pageDown: string, confirm: string, cancel: string, };

export type Launch = { command: Array<string>, cwd: string, env: Env, };

export type Level = "info" | "warning" | "error";

export type Manifest = { binary: Binary, protocol: string, home: string, socket: string, maxLine: number, answerLimit: number, tools: Array<ToolSpec>, 
/**
 * What to register when the daemon cannot say.
 */
defaultTools: Array<string>, commands: Array<CommandSpec>, };

export type Manner = "prompt" | "turn" | "show";

export type Memo = { armed: boolean, rounds: number, stalls: number, 
/**
 * The works as they stood at the last continuation, and whether any real work was done since.
 */
mark: string, acted: boolean, substantive: number, reminded: boolean, midRun: boolean, };

export type Mode = "tui" | "rpc" | "json" | "print";

export type Moment = { "at": "start", user: boolean, } | { "at": "turn", calls: Array<string>, digest: string | null, completed: boolean, usage: Usage, } | { "at": "compacted", retrying: boolean, } | { "at": "settling", free: boolean, } | { "at": "settled", answer: Answer, usage: Usage, };

export type Next = "proceed" | "continue" | "wait" | "abort";

export type Note = { customType: string, content: string, display: boolean, details: JsonValue, };

export type Opening = { worker: string, token: string, site: Site, session: string, model: string, thinking: string, tools: Array<string>, attended: boolean, };

export type Order = { "send": string } | "stop" | "resume" | { "land": { verify: string | null, } } | { "close": { discard: boolean, } } | "clean";

export type PiSetup = { command: Array<string>, agentDir: string, flags: Array<string>, };

export type Placement = "fullWidth" | "topCentre";

export type Preflight = { "type": "wait" } | { "type": "run", variables: Env, note: string | null, } | { "type": "refuse", reason: string, };

export type Profile = { cwd: string, agentDir: string, mode: Mode, trusted: boolean, 
/**
 * The active tools.
 */
tools: Array<string>, 
/**
 * Slash commands and skills, by name.
 */
commands: Array<string>, 
/**
 * Pi's effective settings under the keys that Kelpie reads.
 */
settings: JsonValue, };

export type Push = { "type": "reply", id: number, value: JsonValue, entries: Array<Entry>, } | { "type": "refusal", id: number | null, reason: string, } | { "type": "append", entries: Array<Entry>, } | { "type": "guidance", text: string, } | { "type": "wake", note: Note, letters: Array<string>, manner: Manner, } | { "type": "nudge" } | { "type": "notify", text: string, level: Level, } | { "type": "frames", frames: Frames, } | { "type": "ask", title: string, dialog: Dialog, } | { "type": "copy", text: string, } | { "type": "abort" } | { "type": "quit" } | { "type": "prepare", site: Site, most: number, 
/**
 * The API type to warm up, and the session file for that.
 */
api: string | null, scratch: string, } | { "type": "open", opening: Opening, } | { "type": "ping" };

export type Region = { x: number, y: number, width: number, };

export type Request = { "hello": { protocol: string, } } | { "facts": Array<Fact> } | { "attach": Attach } | { "profile": Profile } | { "heritage": Heritage } | { "tool": ToolCall } | { "preflight": { writtenPath: string | null, } } | { "boundary": Boundary } | { "naming": { tool: string, heritage: Heritage, } } | { "acting": { tool: string, arguments: JsonValue, usage: Usage, } } | { "spawned": { pid: number, } } | { "acted": { tool: string, } } | { "input": Input } | { "keys": KeyNames } | { "command": { name: string, args: string, } } | { "mention": { key: string, text: string, } } | { "completions": { prefix: string, } } | { "leaving": { reason: string, } } | { "host": { id: string, token: string, env: Env, workers: Array<string>, } } | { "departed": { worker: string, departure: Departure, } } | { "dialog": { worker: string, key: string, text: string, dialog: Dialog, } } | { "dialogClosed": { worker: string, key: string, } } | { "pong": Record<symbol, never> } | { "launch": { worker: string, pane: string, } } | { "ended": { worker: string, pane: string, pid: number | null, departure: Departure, } } | { "order": { worker: string, order: Order, env: Env, } } | { "stopMonitors": { team: string, } } | { "retire": Record<symbol, never> } | { "panic": { actor: string, session: string, } };

export type RequestFailure = { status: number | null, retryAfterMs: number | null, 
/**
 * Pi's own judgement of the message, which covers network errors.
 */
isRetryable: boolean, };

export type Site = { cwd: string, trusted: boolean, flags: Array<string>, 
/**
 * They stay out of the host's environment, which every command inherits.
 */
secrets: Env, };

export type Span = { text: string, tone: Tone, bold: boolean, underline: boolean, 
/**
 * On the theme's selection background.
 */
selected: boolean, };

export type Stop = "stop" | "length" | "error" | "aborted" | "compacted" | "unfinished";

export type Surface = "dock" | "panel" | "screen";

export type Tone = "text" | "accent" | "muted" | "dim" | "success" | "warning" | "error" | "border" | "borderMuted" | "toolDiffAdded" | "toolDiffRemoved";

export type ToolCall = { id: string, 
/**
 * The entry ID of the message that made the call.
 */
anchor: string | null, name: string, arguments: JsonValue, 
/**
 * Milliseconds since the bridge first sent this call.
 */
waited: number, 
/**
 * The command of this call, as it has passed the checks for `bash`.
 */
approved: string | null, };

export type ToolReply = { result: ToolResult | null, 
/**
 * The bridge is to write the conversation here first.
 */
export: string | null, 
/**
 * The bridge is to pass this command through the checks for `bash` first.
 */
approve: string | null, };

export type ToolResult = { text: string, details: JsonValue, isError: boolean, };

export type ToolSpec = { name: string, description: string, parameters: JsonValue, 
/**
 * It may start something, and so needs the session's current model and environment.
 */
launches: boolean, 
/**
 * It depends on the calls before it, or those after it depend on it, so it must not run beside them.
 */
sequential: boolean, };

export type Usage = { input: number, output: number, cacheRead: number, cacheWrite: number, cost: number, };

export type Verdict = { memo: Memo, notes: Array<Note>, next: Next, warning: string | null, };
