//! What `/agents` shows of the selected worker.

use kelpie_agents::team::Worker;
use kelpie_agents::transcript::{Line, Voice};

use crate::board::{Detail, Part};
use crate::frame::Tone;
use crate::paint::{Action, Pager, Row, wrap};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tab {
    #[default]
    Transcript,
    Diff,
    Verify,
}

const TABS: [(Tab, &str); 3] = [(Tab::Transcript, "Transcript"), (Tab::Diff, "Diff"), (Tab::Verify, "Verify")];

impl Tab {
    pub fn turned(self, by: isize) -> Self {
        TABS[(self as isize + by).rem_euclid(TABS.len() as isize) as usize].0
    }

    pub fn part(self) -> Option<Part> {
        match self {
            Self::Transcript => Some(Part::Transcript),
            Self::Diff => Some(Part::Diff),
            Self::Verify => None,
        }
    }

    /// A diff is read from its start; output, from its end.
    pub fn pager(self) -> Pager {
        if self == Self::Diff { Pager::START } else { Pager::default() }
    }

    pub fn strip(self) -> Row {
        TABS.into_iter().fold(Row::default(), |row, (tab, name)| {
            let row = row.gap(usize::from(tab != Self::Transcript));
            if tab == self {
                row.put(format!("[{name}]"), Tone::Accent).bold()
            } else {
                row.put(format!(" {name} "), Tone::Muted).on_click(Action::Tab(tab))
            }
        })
    }
}

pub enum Content<'a> {
    Note(&'static str),
    /// With the rows of a question that is too long to stay on view below it.
    Transcript(&'a [Line], Vec<Row>),
    Diff(Vec<&'a str>),
    Output(Vec<&'a str>),
}

fn diff_tone(line: &str) -> Tone {
    match line.as_bytes().first() {
        _ if line.starts_with("+++ ") || line.starts_with("--- ") => Tone::Dim,
        Some(b'+') => Tone::ToolDiffAdded,
        Some(b'-') => Tone::ToolDiffRemoved,
        Some(b'@') => Tone::Accent,
        Some(b' ') => Tone::Muted,
        _ if line.starts_with("diff ") || line.starts_with("Binary ") => Tone::Text,
        _ => Tone::Dim,
    }
}

/// Behind its sign, with a hanging indent.
fn spoken(line: &Line, width: usize) -> Vec<Row> {
    let (sign, hang, tone) = match line.voice {
        Voice::Said => return wrap(&line.text, Tone::Text, width),
        Voice::Heard => ("> ", "> ", Tone::Muted),
        Voice::Called => ("→ ", "  ", Tone::Accent),
        Voice::Got => ("  ", "  ", Tone::Dim),
        Voice::Fault => ("! ", "  ", Tone::Error),
    };
    let rows = wrap(&line.text, tone, width.saturating_sub(2)).into_iter().enumerate();
    rows.map(|(at, row)| row.behind(if at == 0 { sign } else { hang }, tone)).collect()
}

impl<'a> Content<'a> {
    pub fn of(tab: Tab, worker: &'a Worker, detail: Option<&'a Detail>, question: Vec<Row>) -> Self {
        let detail = detail.filter(|detail| detail.worker == worker.id);
        match tab {
            Tab::Transcript => match detail.and_then(|detail| detail.transcript.as_deref()) {
                None if question.is_empty() => Self::Note("Loading…"),
                Some([]) if question.is_empty() => Self::Note("It has said nothing yet."),
                lines => Self::Transcript(lines.unwrap_or_default(), question),
            },
            Tab::Diff => match detail.and_then(|detail| detail.diff.as_deref()) {
                Some(diff) if !diff.is_empty() => Self::Diff(diff.lines().collect()),
                _ if worker.checkout.is_none() => Self::Note("It has no worktree, so no diff of its own."),
                Some(_) => Self::Note("No changes."),
                None => Self::Note("Loading…"),
            },
            Tab::Verify if !worker.verify_output.is_empty() => Self::Output(worker.verify_output.lines().collect()),
            Tab::Verify if worker.spec.verify.is_none() => Self::Note("It has no verify command."),
            Tab::Verify if worker.verified => Self::Note("Passed, with no output."),
            Tab::Verify => Self::Note("No output yet."),
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Note(_) => 1,
            Self::Transcript(lines, question) => lines.len() + question.len(),
            Self::Diff(lines) | Self::Output(lines) => lines.len(),
        }
    }

    pub fn rows(&self, at: usize, width: usize) -> Vec<Row> {
        match self {
            Self::Note(note) => vec![Row::of(*note, Tone::Dim)],
            Self::Transcript(lines, _) if at < lines.len() => spoken(&lines[at], width),
            Self::Transcript(lines, question) => vec![question[at - lines.len()].clone()],
            Self::Diff(lines) => wrap(lines[at], diff_tone(lines[at]), width),
            Self::Output(lines) => wrap(lines[at], Tone::Text, width),
        }
    }
}
