//! What the text of a record declares: its owner, and the pane that carries it out.

use super::MAX_INFO;
use crate::text;

const PANE: &str = "herdr-pane:";
const MONITOR: &str = "herdr-monitor:";
const WORKER: &str = "kelpie-worker:";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Own,
    Delegate,
    Unassigned,
}

impl Owner {
    pub fn name(self) -> &'static str {
        match self {
            Self::Own => "self",
            Self::Delegate => "delegate",
            Self::Unassigned => "unassigned",
        }
    }
}

/// A name is one line, with its controls shown rather than obeyed.
pub fn name(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.trim().replace("\r\n", "\n").chars() {
        match c {
            '\n' | '\t' => shown.push(' '),
            c if c.is_control() => shown.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => shown.push(c),
        }
    }
    shown
}

fn after<'a>(line: &'a str, label: &str) -> Option<&'a str> {
    let (start, rest) = line.trim_start_matches([' ', '\t']).split_at_checked(label.len())?;
    start.eq_ignore_ascii_case(label).then_some(rest)
}

fn declared(line: &str) -> Option<Owner> {
    let value = after(line, "owner:")?;
    let ends_word = |rest: &str| rest.is_empty() || rest.starts_with([' ', '\t', '\r', '.', ',', ';', ':']);
    [Owner::Own, Owner::Delegate].into_iter().find(|owner| after(value, owner.name()).is_some_and(ends_word))
}

fn unanimous<T: PartialEq>(mut votes: impl Iterator<Item = T>) -> Option<T> {
    let first = votes.next()?;
    votes.all(|vote| vote == first).then_some(first)
}

pub fn owner(info: &str) -> Owner {
    unanimous(info.lines().filter_map(declared)).unwrap_or(Owner::Unassigned)
}

pub fn is_pane_id(id: &str) -> bool {
    let word = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric());
    id.strip_prefix('w').and_then(|id| id.split_once(":p")).is_some_and(|(space, pane)| word(space) && word(pane))
}

/// The pane of a delegated todo, if all its link lines name the same one.
pub fn pane(info: &str) -> Option<&str> {
    let id = unanimous(info.lines().filter_map(|line| after(line, PANE)).map(str::trim))?;
    (is_pane_id(id) && owner(info) == Owner::Delegate).then_some(id)
}

/// What Kelpie last wrote about the worker of a delegated todo.
pub fn worker(info: &str) -> Option<&str> {
    info.lines().find_map(|line| after(line, WORKER)).filter(|_| owner(info) == Owner::Delegate).map(str::trim)
}

fn is_link(line: &str) -> bool {
    after(line, PANE).or(after(line, MONITOR)).is_some()
}

/// The new info of a todo. An edit of a delegate's details keeps its links unless it brings its own.
pub fn keep_links(old: &str, new: &str) -> String {
    let stays_delegated = owner(old) == Owner::Delegate && owner(new) == Owner::Delegate;
    if !stays_delegated || new.lines().any(is_link) {
        return new.into();
    }
    old.lines().filter(|line| is_link(line)).fold(new.into(), |info, link| format!("{info}\n{link}"))
}

/// `info` as Kelpie keeps it for a worker: the owner first, then the details, the worker and its links.
pub fn delegated(info: &str, worker: &str, links: Option<(&str, &str)>) -> String {
    let kept = info.lines().filter(|line| !is_link(line) && after(line, WORKER).is_none());
    // The words after an outdated owner may be the todo's whole description, so they stay.
    let reword = |line: &str| if declared(line) == Some(Owner::Own) { format!("earlier {line}") } else { line.into() };
    let details = kept.map(reword).collect::<Vec<_>>().join("\n");
    let links = links.map(|(pane, monitor)| format!("\n{PANE} {pane}\n{MONITOR} {monitor}")).unwrap_or_default();
    let footer = format!("\n{WORKER} {worker}{links}");
    let fit = |details: &str| text::cut(details.trim(), MAX_INFO.saturating_sub(footer.chars().count()));
    // Judged after the cut, which may take the owner's line.
    match fit(&details) {
        fitted if owner(&fitted) == Owner::Delegate => fitted + &footer,
        _ => fit(&format!("owner: delegate\n{details}")) + &footer,
    }
}
