//! How commands and input change the [`Ui`], and what they ask of the caller.

use kelpie_agents::{Result, text};

use super::{Screen, Ui};
use crate::agents::{AgentsScreen, Scene};
use crate::ask::{Step, question};
use crate::board::Board;
use crate::command::Command;
use crate::event::{Effect, Input, Key, Layout, Preference, Surface};
use crate::paint::{Action, Size};
use crate::tasks;
use crate::works::{Delegates, Destination, panel};

fn info(message: &str) -> Step {
    Step::Do(Effect::Info(text::plain(message)))
}

fn refuse(error: String) -> Step {
    Step::Do(Effect::Error(text::line(&error)))
}

impl Ui {
    /// Runs `/tasks`, `/works`, `/works-panel` or `/agents`. The slash is optional.
    pub fn command(&mut self, name: &str, arguments: &str, board: &Board) -> Vec<Effect> {
        let layout = self.preference.layout;
        let step = Command::read(name, arguments).and_then(|command| self.run(command, board));
        let mut effects = self.take(step.unwrap_or_else(refuse));
        if layout != Layout::Floating
            && self.preference.layout == Layout::Floating
            && panel::viewport(self.terminal).is_none()
        {
            effects.push(Effect::Info("The floating panel appears once the terminal is 90x18 or larger.".into()));
        }
        effects
    }

    pub fn input(&mut self, input: Input, board: &Board) -> Vec<Effect> {
        let step = match input {
            Input::Size { columns, rows } => {
                self.terminal = Size { width: columns.into(), height: rows.into() };
                None
            }
            Input::Key { key } if key.closes() => {
                self.outcome = None;
                Some(Step::Leave)
            }
            // Typed ahead of a dialog that has yet to open, letters would be taken for commands.
            Input::Key { .. } if self.asked.is_some() => None,
            Input::Key { key } => {
                self.outcome = None;
                self.key(&key, board)
            }
            Input::Copied { error: None } => Some(info("Copied the works as Markdown.")),
            Input::Copied { error: Some(error) } => Some(refuse(format!("Cannot copy: {error}"))),
            Input::Click { surface, x, y } => {
                let action = self.canvas(surface, board).and_then(|canvas| canvas.action_at(x, y));
                action.map(|action| self.act(action, board))
            }
            Input::Wheel { surface, rows } => {
                self.wheel(surface, rows.into(), board);
                None
            }
            Input::Reply { value } => {
                let answered = self.asked.take().zip(value);
                answered.and_then(|(ask, value)| ask.replied(value, std::slice::from_ref(board.team))).map(Step::Do)
            }
        };
        self.take(step.unwrap_or(Step::Stay))
    }

    /// Shows how an effect went until the next key, since an open screen hides Pi's own messages.
    pub fn report(&mut self, outcome: Result<String>) {
        self.outcome = Some(outcome);
    }

    fn take(&mut self, step: Step) -> Vec<Effect> {
        match step {
            Step::Stay => Vec::new(),
            Step::Leave => {
                self.screen = None;
                Vec::new()
            }
            Step::Do(effect) => vec![effect],
            Step::Ask(ask) => {
                let effect = Effect::Ask { title: ask.title.clone(), dialog: ask.dialog.clone() };
                self.asked = Some(ask);
                vec![effect]
            }
        }
    }

    fn run(&mut self, command: Command, board: &Board) -> Result<Step> {
        let Board { branch, team, session, .. } = *board;
        Ok(match command {
            Command::Tasks if self.has_terminal() => self.open(Screen::Tasks(Default::default()), board),
            Command::Tasks | Command::TasksStatus => info(&branch.tasks.summary()),
            Command::ClearTasks => tasks::clear(&branch.tasks),
            Command::Works if self.has_terminal() => self.open(Screen::Works(Default::default()), board),
            Command::Works => info(&branch.works.summary()),
            Command::Agents(Some(name)) => {
                let nested = || team.descendants(session).into_iter().rfind(|worker| worker.name == name);
                let worker = team.find(session, name).or_else(|error| nested().ok_or(error))?;
                self.show_worker(&worker.id, board)
            }
            Command::Agents(None) if self.has_terminal() => {
                let workers = team.descendants(session);
                let asking = workers.iter().find(|worker| question(worker).is_some());
                let active = || workers.iter().find(|worker| worker.phase.is_active());
                match asking.or_else(active).or(workers.last()) {
                    Some(worker) => self.show_worker(&worker.id, board),
                    None => self.open(Screen::Agents(Default::default()), board),
                }
            }
            Command::Agents(None) => {
                let lines: Vec<_> =
                    team.descendants(session).iter().map(|worker| team.summary(worker, board.now)).collect();
                if lines.is_empty() { info("No workers yet.") } else { info(&lines.join("\n")) }
            }
            Command::Layout(layout) => self.prefer(Preference { layout, ..self.preference }),
            Command::Minimize(minimized) => self.prefer(Preference { minimized, ..self.preference }),
            Command::Act(action) => self.act(action, board),
        })
    }

    fn open(&mut self, screen: Screen, board: &Board) -> Step {
        self.opened = board.now.max(self.opened + 1);
        (self.screen, self.outcome, self.asked) = (Some(screen), None, None);
        Step::Stay
    }

    fn prefer(&mut self, preference: Preference) -> Step {
        self.preference = preference;
        Step::Do(Effect::Remember(preference))
    }

    fn show_worker(&mut self, id: &str, board: &Board) -> Step {
        if !self.has_terminal() {
            return board.team.worker(id).map_or(Step::Stay, |worker| info(&board.team.summary(worker, board.now)));
        }
        let mut screen = match self.screen.take() {
            Some(Screen::Agents(screen)) => screen,
            _ => AgentsScreen::default(),
        };
        screen.select(id);
        self.open(Screen::Agents(screen), board)
    }

    fn key(&mut self, key: &Key, board: &Board) -> Option<Step> {
        let size = self.screen_size();
        Some(match self.screen.as_mut()? {
            Screen::Tasks(screen) => screen.key(key, &board.branch.tasks),
            Screen::Agents(screen) => screen.key(key, &Scene::of(board), size),
            Screen::Works(screen) => {
                let action = screen.key(key, board, size)?;
                self.act(action, board)
            }
        })
    }

    fn wheel(&mut self, surface: Surface, by: isize, board: &Board) {
        let (size, floating) = (self.screen_size(), self.floating_rows(board));
        match (surface, &mut self.screen, floating) {
            (Surface::Panel, _, Some(height)) if !self.preference.minimized => {
                panel::scroll(&mut self.panel, by, &board.branch.works, height)
            }
            (Surface::Screen, Some(Screen::Tasks(screen)), _) => screen.shift(by, &board.branch.tasks),
            (Surface::Screen, Some(Screen::Works(screen)), _) if !screen.minimized => screen.scroll(by, board, size),
            (Surface::Screen, Some(Screen::Agents(screen)), _) => screen.scroll(by, &Scene::of(board), size),
            _ => {}
        }
    }

    fn act(&mut self, action: Action, board: &Board) -> Step {
        match (action, &mut self.screen) {
            (Action::Copy, _) => return Step::Do(Effect::Copy(board.branch.works.markdown())),
            (Action::OpenRepository, _) => return Step::Do(Effect::OpenRepository),
            (Action::OpenSession, _) => return Step::Do(Effect::OpenSession),
            (Action::FoldPanel, _) => {
                return self.prefer(Preference { minimized: !self.preference.minimized, ..self.preference });
            }
            (Action::Delegate(todo), _) => return self.visit_delegate(&todo, board).unwrap_or_else(refuse),
            (Action::Worker(id), _) => return self.show_worker(&id, board),
            (Action::FoldScreen, Some(Screen::Works(screen))) => screen.minimized ^= true,
            (Action::Tab(tab), Some(Screen::Agents(screen))) => screen.show(tab),
            (Action::FoldScreen | Action::Tab(_), _) => {}
        }
        Step::Stay
    }

    fn visit_delegate(&mut self, id: &str, board: &Board) -> Result<Step> {
        let todo = board.branch.works.todo(id).ok_or_else(|| format!("{id} is not a todo on this branch."))?;
        match Delegates::of(board).destination(todo) {
            Some(Destination::Pane(pane)) => Ok(Step::Do(Effect::FocusPane(pane.into()))),
            Some(Destination::Worker(worker)) => Ok(self.show_worker(worker, board)),
            None => Err(format!("{id} has no worker here, and no Herdr pane that this terminal can show.")),
        }
    }
}
