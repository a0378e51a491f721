//! Every tool as the model sees it. Each word here is sent with every request.

use super::args::Kind::{Choice, Flag, Id, Isolation, Items, Names, Percent, Positive, Text, Whole};
use super::args::{Param, optional, required, undeclared};
use super::{Family, Tool};
use crate::models::THINKING;
use crate::tasks::{Priority, TaskStatus};
use crate::works::Status;

const STATUS: Param = optional("status", Choice(&Status::NAMES));
const LIMIT: Param = optional("limit", Whole(1, u64::MAX));
const PERCENT: Param = optional("completionPercent", Percent).or(&["percent", "progress", "completion"]);
const WORK_ID: Param = required("workId", Id('W'));
const TASK_ID: Param = required("taskId", Id('T')).or(&["id", "todoId"]);
const AGENT: Param = required("agent", Text).or_handles(&["paneId", "name", "taskId", "agentId", "worker", "id"]);
const VERIFY_ALIASES: &[&str] = &["verifyCommand", "check", "checkCommand"];
const NAME_ALIASES: &[&str] = &["name", "title"];
const INFO_ALIASES: &[&str] = &["info", "description"];
const NEW_VERIFY: Param = optional("verify", Text).or(VERIFY_ALIASES).about("New check");
const TASK: &[Param] = &[
    required("id", Text),
    required("content", Text).or(&["title", "text", "task"]),
    required("status", Choice(&TaskStatus::NAMES)),
    optional("priority", Choice(&Priority::NAMES)),
    optional("note", Text),
];

const fn tool(family: Family, name: &'static str, about: &'static str, params: &'static [Param]) -> Tool {
    Tool { name, about, params, family }
}

pub static TOOLS: &[Tool] = &[
    tool(
        Family::Tasks,
        "task_list",
        "Replace your whole ordered step list, or omit tasks to read it. Keep ids stable, and one task in_progress while any is pending.",
        &[
            optional("tasks", Items(TASK)).or(&["todos", "items", "plan"]),
            optional("explanation", Text).about("Why the plan changed"),
        ],
    ),
    tool(
        Family::Works,
        "WorkCreate",
        "Create a work: a goal that groups todos.",
        &[
            required("workName", Text).or(NAME_ALIASES),
            required("workInfo", Text).or(INFO_ALIASES).about("The goal, and when it is met"),
            STATUS,
        ],
    ),
    tool(
        Family::Works,
        "WorkList",
        "List works with their todos. limit keeps the newest.",
        &[optional("workId", Id('W')), STATUS, LIMIT],
    ),
    tool(
        Family::Works,
        "WorkUpdate",
        "Change a work.",
        &[WORK_ID, optional("workName", Text).or(NAME_ALIASES), optional("workInfo", Text).or(INFO_ALIASES), STATUS],
    ),
    tool(Family::Works, "WorkDelete", "Delete a work and its todos.", &[WORK_ID]),
    tool(
        Family::Works,
        "TodoCreate",
        "Add a todo to a work. Its taskId is no task_list id.",
        &[
            WORK_ID,
            required("taskName", Text).or(NAME_ALIASES),
            required("taskInfo", Text).or(INFO_ALIASES),
            STATUS,
            PERCENT,
        ],
    ),
    tool(
        Family::Works,
        "TodoList",
        "List todos. limit keeps the newest.",
        &[optional("taskId", Id('T')), optional("workId", Id('W')), STATUS, LIMIT],
    ),
    tool(
        Family::Works,
        "TodoUpdate",
        "Change a todo. completionPercent null clears the estimate.",
        &[
            TASK_ID,
            optional("taskName", Text).or(NAME_ALIASES),
            optional("taskInfo", Text).or(INFO_ALIASES),
            STATUS,
            PERCENT,
        ],
    ),
    tool(Family::Works, "TodoDelete", "Delete a todo.", &[TASK_ID]),
    tool(
        Family::Agents,
        "AgentCreate",
        "Start a background worker agent. Returns at once; a notice wakes you with its result, so never poll or sleep. Start related workers in one message.",
        &[
            required("assignment", Text)
                .or(&["prompt", "task"])
                .about("The whole brief: the worker does not see this conversation"),
            optional("name", Text),
            optional("taskId", Id('T')).about("Todo to carry out; default: a new one"),
            optional("workId", Id('W')),
            optional("role", Text).or(&["subagentType", "agentType"]),
            optional("model", Text).about("Default: yours"),
            optional("thinking", Choice(&THINKING)),
            optional("fork", Flag).or(&["inheritContext"]).about("Give it a copy of this conversation"),
            optional("cwd", Text),
            optional("worktree", Isolation)
                .or(&["isolation"])
                .about("Own Git branch and directory from HEAD, with dependencies. Otherwise it edits yours"),
            optional("includeUncommitted", Flag)
                .about("Worktree with your uncommitted changes; land then makes no commit"),
            optional("verify", Text)
                .or(VERIFY_ALIASES)
                .about("Shell command run in its folder when it finishes; failures go back to it"),
            optional("land", Flag)
                .about("Merge into your branch when it finishes and any verify passes; implies worktree"),
            optional("after", Names)
                .or(&["dependsOn", "dependencies"])
                .about("Names of earlier workers. It starts once they succeed, with their code and reports"),
            optional("maxCostUsd", Positive),
            optional("maxMinutes", Positive),
            optional("pane", Flag).about("Herdr tab; the default inside Herdr"),
            optional("send", Flag).about("false: it starts only on AgentSend"),
            optional("onSignal", Text).about("Note to yourself, returned with the result"),
            undeclared("provider", Text),
            undeclared("taskDir", Text),
            undeclared("onDone", Text),
            undeclared("fast", Flag),
        ],
    ),
    tool(
        Family::Agents,
        "AgentSend",
        "Steer a worker, answer its question, or resume a finished one. agent: its name or todo ID.",
        &[AGENT, required("message", Text), NEW_VERIFY],
    ),
    tool(Family::Agents, "AgentList", "List your workers.", &[]),
    tool(Family::Agents, "AgentStatus", "A worker's state, and its result once finished.", &[AGENT]),
    tool(
        Family::Agents,
        "AgentOutput",
        "A worker's latest words and actions.",
        &[AGENT, optional("lines", Whole(1, 200))],
    ),
    tool(Family::Agents, "AgentInterrupt", "Stop a worker; AgentSend resumes it.", &[AGENT]),
    tool(Family::Agents, "AgentLand", "Verify and merge a finished worker's branch into yours.", &[AGENT, NEW_VERIFY]),
    tool(
        Family::Agents,
        "AgentClose",
        "End a worker for good. Unlanded work stays on its branch; discard deletes it.",
        // A worker's monitor ends with it, so `monitorId` has no effect of its own.
        &[AGENT, optional("discard", Flag), undeclared("monitorId", Text)],
    ),
    tool(Family::Herdr, "AgentFocus", "Show a worker's Herdr pane to the user.", &[AGENT]),
    tool(
        Family::Worker,
        "AgentAsk",
        "Ask whoever assigned your work, and wait for the answer. Only for what you cannot settle yourself.",
        &[required("question", Text)],
    ),
    tool(
        Family::Monitors,
        "MonitorCreate",
        "Run a background command, or watch a Herdr pane; workers need none. Wakes you on exit, on silence, or on an output line like {\"monitorOutcome\":{\"status\":\"ok\",\"message\":\"up\"}}. A line like {\"progress\":{\"current\":1,\"total\":4}} only shows to the user.",
        &[
            optional("command", Text),
            optional("herdrPaneId", Text).about("Instead of command"),
            optional("description", Text),
            optional("onSignal", Text).about("Note to yourself, returned on an outcome line or silence"),
            optional("onDone", Text).about("Note to yourself, returned on exit"),
            optional("timeout", Whole(0, u64::MAX))
                .about("ms without output that wake you; kills nothing. Default 600000; 0 is off"),
        ],
    ),
    tool(Family::Monitors, "MonitorList", "List monitors and their latest output.", &[]),
    tool(Family::Monitors, "MonitorStop", "Stop a monitor.", &[required("monitorId", Text)]),
];
