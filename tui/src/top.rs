//! `kelpie top`: the `/agents` screen over every session, with a prompt in place of Pi's dialogs.

use kelpie_agents::team::{Dialog, Team};
use kelpie_agents::{Millis, text};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use unicode_segmentation::UnicodeSegmentation;

use crate::agents::{AgentsScreen, Scene, Scope};
use crate::ask::{Ask, Step};
use crate::board::{Detail, KeyNames, Wanted};
use crate::event::{Effect, Key};
use crate::frame::Tone;
use crate::paint::{Canvas, Row, Size};

#[derive(Clone, Copy)]
pub struct Overview<'a> {
    pub now: Millis,
    pub teams: &'a [Team],
    pub cost_today: f64,
    pub detail: Option<&'a Detail>,
}

/// The last row of the terminal.
#[derive(Debug, Default)]
enum Footer {
    #[default]
    Blank,
    Message(String, Tone),
    Prompt {
        ask: Ask,
        typed: String,
    },
}

#[derive(Debug, Default)]
pub struct Top {
    screen: AgentsScreen,
    keys: KeyNames,
    footer: Footer,
    /// Of the screen above the footer, when it was last drawn.
    size: Size,
    done: bool,
}

fn scene<'a>(overview: &Overview<'a>, keys: &'a KeyNames) -> Scene<'a> {
    let Overview { now, teams, cost_today, detail } = *overview;
    Scene { now, teams, scope: Scope::Everyone { cost_today }, keys, detail }
}

fn prompt(ask: &Ask, typed: &str, width: usize) -> Row {
    let (cue, room) = match ask.dialog {
        Dialog::Confirm => (" (y/n) ", width.saturating_sub(8)),
        Dialog::Select { .. } => (" (number) ", width / 2),
        Dialog::Input { .. } => (" › ", width / 2),
    };
    let title = Row::quoted(&ask.title, Tone::Warning).clip(room).put(cue, Tone::Accent);
    let room = width.saturating_sub(title.width() + 1);
    let is_break = |c: char| c.is_whitespace();
    let ends = (0..=room).rev().map(|chars| Row::of(text::tail(typed, chars).replace(is_break, " "), Tone::Text));
    title.then(ends.into_iter().find(|end| end.width() <= room).unwrap_or_default()).put("▏", Tone::Accent)
}

impl Top {
    /// Returns only [`Effect::Order`] and [`Effect::FocusPane`].
    pub fn key(&mut self, key: &Key, overview: &Overview) -> Option<Effect> {
        let step = match std::mem::take(&mut self.footer) {
            Footer::Prompt { ask, typed } => self.type_in(key, ask, typed, overview),
            _ if key.closes() => Step::Leave,
            _ => self.screen.key(key, &scene(overview, &self.keys), self.size),
        };
        match step {
            Step::Stay => {}
            Step::Leave => self.done = true,
            Step::Ask(ask) => {
                let typed =
                    if let Dialog::Input { prefill } = &ask.dialog { text::line(prefill) } else { String::new() };
                self.footer = Footer::Prompt { ask, typed };
            }
            Step::Do(Effect::Error(error)) => self.report(Err(error)),
            Step::Do(effect) => return Some(effect),
        }
        None
    }

    fn type_in(&mut self, key: &Key, ask: Ask, mut typed: String, overview: &Overview) -> Step {
        let reply = |ask: Ask, value: String| ask.replied(value, overview.teams).map_or(Step::Stay, Step::Do);
        match (key, key.name(), ask.dialog == Dialog::Confirm) {
            (Key::Cancel, ..) => return Step::Stay,
            (_, "y" | "Y", true) => return reply(ask, "yes".into()),
            (_, "n" | "N", true) => return reply(ask, "no".into()),
            (.., true) => {}
            (Key::Confirm, ..) => return reply(ask, typed),
            (_, "space" | " ", _) => typed.push(' '),
            (_, "backspace", _) => typed.truncate(typed.grapheme_indices(true).next_back().map_or(0, |(at, _)| at)),
            (_, "ctrl+u", _) => typed.clear(),
            (_, name, _) if name.graphemes(true).count() == 1 => typed += &text::line(name),
            _ => {}
        }
        self.footer = Footer::Prompt { ask, typed };
        Step::Stay
    }

    /// Pasted text goes into an open prompt. It is never taken for keys.
    pub fn paste(&mut self, pasted: &str) {
        if let Footer::Prompt { typed, .. } = &mut self.footer {
            *typed += &text::plain(&pasted.replace("\r\n", "\n").replace('\r', "\n"));
        }
    }

    /// Shows how an effect went, until the next key. It never interrupts typing.
    pub fn report(&mut self, outcome: Result<String, String>) {
        if !matches!(self.footer, Footer::Prompt { .. }) {
            self.footer = match outcome {
                Ok(message) => Footer::Message(message, Tone::Muted),
                Err(error) => Footer::Message(format!("✗ {error}"), Tone::Error),
            };
        }
    }

    /// The user has asked to quit.
    pub fn is_done(&self) -> bool {
        self.done
    }

    pub fn wanted(&self, overview: &Overview) -> Option<Wanted> {
        self.screen.wanted(&scene(overview, &self.keys))
    }

    pub fn next_change(&self, overview: &Overview) -> Option<Millis> {
        scene(overview, &self.keys).next_change()
    }

    pub fn draw(&mut self, overview: &Overview, area: Rect, buffer: &mut Buffer) {
        let whole = Size { width: area.width.into(), height: area.height.into() };
        self.size = Size { height: whole.height.saturating_sub(1), ..whole };
        let scene = scene(overview, &self.keys);
        self.screen.pin(&scene);
        let mut rows = self.screen.rows(&scene, self.size);
        rows.resize_with(self.size.height, Row::default);
        rows.push(match &self.footer {
            Footer::Blank => Row::default(),
            Footer::Message(message, tone) => Row::quoted(message, *tone),
            Footer::Prompt { ask, typed } => prompt(ask, typed, whole.width),
        });
        Canvas::new(rows, whole).draw(area, buffer);
    }
}
