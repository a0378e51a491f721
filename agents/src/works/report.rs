//! Works as text: for the list tools, `/works` without a terminal, and Copy.

use std::fmt::Write;

use super::{Status, Todo, Work, Works, info};
use crate::text;

const MAX_BYTES: usize = 50 * 1024;
const MAX_LINES: usize = 2000;

fn percent(value: Option<u8>) -> String {
    value.map_or("—".into(), |percent| format!("{percent}%"))
}

fn indented(info: &str, indent: &str) -> String {
    text::plain(info).lines().map(|line| format!("\n{indent}{line}")).collect()
}

impl Todo {
    /// `[T1] [self] Name`
    pub fn title(&self) -> String {
        format!("[{}] [{}] {}", self.task_id, info::owner(&self.task_info).name(), self.task_name)
    }

    pub fn headline(&self) -> String {
        format!("{} · {} · {}", self.title(), self.status.name(), percent(self.completion_percent))
    }

    pub(super) fn described(&self, indent: &str) -> String {
        format!("{indent}{}{}", self.headline(), indented(&self.task_info, &format!("{indent}    ")))
    }
}

impl Works {
    pub fn headline(&self, work: &Work) -> String {
        format!("[{}] {} · {} · {}", work.work_id, work.work_name, work.status.name(), percent(self.progress(work)))
    }

    pub(super) fn described(&self, work: &Work) -> String {
        let todos: String = self.todos_of(&work.work_id).map(|todo| format!("\n{}", todo.described("  "))).collect();
        format!("{}{}{todos}", self.headline(work), indented(&work.work_info, "    "))
    }

    pub fn summary(&self) -> String {
        let mut out = format!("{}, {}", text::count(self.works.len(), "work"), text::count(self.todos.len(), "todo"));
        for work in &self.works {
            let _ = write!(out, "\n{}", self.headline(work));
            out.extend(self.todos_of(&work.work_id).map(|todo| format!("\n  {}", todo.headline())));
        }
        out
    }

    pub fn markdown(&self) -> String {
        let mut out = String::from("# Works\n");
        for work in &self.works {
            let _ = writeln!(out, "\n## {}\n{}\n", self.headline(work), indented(&work.work_info, ""));
            for todo in self.todos_of(&work.work_id) {
                let tick = if todo.status == Status::Completed { 'x' } else { ' ' };
                let _ = writeln!(out, "- [{tick}] {}{}", todo.headline(), indented(&todo.task_info, "  "));
            }
        }
        out
    }
}

/// `header` and as many lines of `records` as a tool result may hold.
pub(super) fn bounded(header: String, records: impl Iterator<Item = String>) -> String {
    const NOTE: &str = "\n[Truncated at 50KB or 2,000 lines. Narrow the list with a filter or `limit`.]";
    let (mut out, mut lines) = (header, 1);
    for record in records {
        for line in record.lines() {
            lines += 1;
            if lines >= MAX_LINES || out.len() + line.len() + NOTE.len() >= MAX_BYTES {
                return out + NOTE;
            }
            out.extend(["\n", line]);
        }
    }
    out
}
