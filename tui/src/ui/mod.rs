//! One session's interaction state, and the surfaces that it shows.

mod react;

use kelpie_agents::{Millis, Result};

use crate::agents::{AgentsScreen, Scene};
use crate::ask::Ask;
use crate::board::{Board, Wanted};
use crate::dock::{self, Entries};
use crate::event::{Key, Layout, Preference, Surface};
use crate::frame::{Frames, Placement, Tone};
use crate::paint::chrome::Border;
use crate::paint::{Canvas, Pager, Row, Size, wrap};
use crate::tasks::TasksScreen;
use crate::works::screen::WorksScreen;
use crate::works::{self, panel};

const MAX_OUTCOME_ROWS: usize = 3;

#[derive(Debug)]
enum Screen {
    Tasks(TasksScreen),
    Works(WorksScreen),
    Agents(AgentsScreen),
}

/// Until it is told a size it takes there to be no terminal: it draws nothing, and commands answer in text.
#[derive(Debug, Default)]
pub struct Ui {
    preference: Preference,
    terminal: Size,
    screen: Option<Screen>,
    opened: Millis,
    panel: Pager,
    asked: Option<Ask>,
    outcome: Option<Result<String>>,
}

impl Ui {
    pub fn new(preference: Preference) -> Self {
        Self { preference, ..Self::default() }
    }

    pub fn frames(&self, board: &Board) -> Frames {
        let frame = |surface| self.canvas(surface, board).map(Canvas::into_frame);
        let is_overlay = matches!(self.screen, Some(Screen::Works(_)));
        Frames {
            dock: frame(Surface::Dock),
            panel: frame(Surface::Panel),
            screen: frame(Surface::Screen),
            placement: if is_overlay { Placement::TopCentre } else { Placement::FullWidth },
            closers: self.screen.iter().flat_map(|_| Key::closers()).collect(),
            opened: self.opened,
        }
    }

    /// When the frames will next differ with no change of state.
    pub fn next_change(&self, board: &Board) -> Option<Millis> {
        match self.screen {
            Some(Screen::Agents(_)) => Scene::of(board).next_change(),
            _ => self.entries(board)?.next_change(),
        }
    }

    /// Whether a surface on view has a place for the Git label.
    pub fn shows_git(&self, board: &Board) -> bool {
        matches!(self.screen, Some(Screen::Works(_)))
            || self.floating_rows(board).is_some()
            || self.has_widget(board)
            || self.entries(board).is_some_and(|entries| !entries.list.is_empty())
    }

    pub fn wanted(&self, board: &Board) -> Option<Wanted> {
        let Some(Screen::Agents(screen)) = &self.screen else { return None };
        screen.wanted(&Scene::of(board))
    }

    fn has_terminal(&self) -> bool {
        self.terminal.width > 0 && self.terminal.height > 0
    }

    /// An open screen says more, and would cover a part of it.
    fn has_dock(&self) -> bool {
        let is_out_of_the_way = |screen: &Screen| matches!(screen, Screen::Works(works) if works.minimized);
        self.has_terminal() && self.screen.as_ref().is_none_or(is_out_of_the_way)
    }

    fn entries<'a>(&self, board: &Board<'a>) -> Option<Entries<'a>> {
        self.has_dock().then(|| Entries::gather(board, self.preference.layout == Layout::Dock))
    }

    fn has_panel(&self, layout: Layout, board: &Board) -> bool {
        let is_wanted = self.preference.layout == layout && !board.branch.works.works.is_empty();
        is_wanted && self.has_terminal() && self.screen.is_none()
    }

    fn has_widget(&self, board: &Board) -> bool {
        self.has_panel(Layout::Widget, board)
    }

    fn floating_rows(&self, board: &Board) -> Option<usize> {
        panel::viewport(self.terminal).filter(|_| self.has_panel(Layout::Floating, board))
    }

    fn screen_size(&self) -> Size {
        match self.screen {
            Some(Screen::Works(_)) => works::screen::size(self.terminal),
            _ => self.terminal,
        }
    }

    fn outcome_rows(&self, width: usize) -> Vec<Row> {
        let border = Border(width, Tone::Border);
        let rows = match &self.outcome {
            None => Vec::new(),
            Some(Ok(message)) => wrap(message, Tone::Accent, border.inner()),
            Some(Err(error)) => wrap(&format!("✗ {error}"), Tone::Error, border.inner()),
        };
        border.around(rows).take(MAX_OUTCOME_ROWS).collect()
    }

    fn canvas(&self, surface: Surface, board: &Board) -> Option<Canvas> {
        let Preference { layout, minimized } = self.preference;
        let panel = Size { width: panel::width(self.terminal), height: usize::MAX };
        match surface {
            Surface::Dock => {
                let mut rows =
                    dock::rows(board, self.entries(board)?, minimized && layout == Layout::Dock, self.terminal);
                if self.has_widget(board) {
                    let widget = panel::rows(board, Pager::START, minimized, panel);
                    // The dock stays next to the editor, where a long widget cannot push it out of sight.
                    rows.splice(..0, widget.into_iter().map(|row| row.align_right(self.terminal.width)));
                }
                (!rows.is_empty()).then(|| Canvas::new(rows, Size { width: self.terminal.width, ..panel }))
            }
            Surface::Panel => {
                let viewport = Size { height: self.floating_rows(board)?, ..panel };
                Some(Canvas::new(panel::rows(board, self.panel, minimized, viewport), panel))
            }
            Surface::Screen => {
                let (screen, whole) = (self.screen.as_ref()?, self.screen_size());
                let outcome = self.outcome_rows(whole.width);
                let size = Size { height: whole.height.saturating_sub(outcome.len()), ..whole };
                let mut rows = match screen {
                    Screen::Tasks(screen) => screen.rows(board, size),
                    Screen::Works(screen) => screen.rows(board, size),
                    Screen::Agents(screen) => screen.rows(&Scene::of(board), size),
                };
                let bottom = rows.pop();
                rows.extend(outcome.into_iter().chain(bottom));
                Some(Canvas::new(rows, whole))
            }
        }
    }
}
