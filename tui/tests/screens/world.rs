//! A session to look at, and a user to work it.

use std::sync::Arc;

use kelpie_agents::Millis;
use kelpie_agents::branch::Branch;
use kelpie_agents::tasks::{Task, TaskStatus};
use kelpie_agents::team::*;
use kelpie_agents::transcript::{Line, Voice};
use kelpie_agents::works::{Change, Status, Todo, Work};
use kelpie_tui::*;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

pub const NOW: Millis = 1_800_000_000_000;
pub const SESSION: &str = "session-0a1b2c3d";

#[derive(Default)]
pub struct State {
    pub now: Millis,
    pub branch: Branch,
    pub team: Team,
    pub in_herdr: bool,
    pub git: Git,
    pub keys: KeyNames,
    pub detail: Detail,
}

impl State {
    pub fn board(&self) -> Board<'_> {
        let Self { now, branch, team, in_herdr, git, keys, detail } = self;
        Board { now: *now, session: SESSION, branch, team, in_herdr: *in_herdr, git, keys, detail: Some(detail) }
    }
}

pub struct World {
    pub state: State,
    pub ui: Ui,
}

pub fn key(name: &str) -> Key {
    serde_json::from_value(name.into()).unwrap_or_else(|_| Key::Named(name.into()))
}

pub fn ended(outcome: Outcome) -> Phase {
    Phase::Ended(Ending::new(outcome, ""))
}

pub fn asking(text: &str, dialog: Option<Dialog>) -> Phase {
    Phase::Asking(Question { key: text.into(), text: text.into(), dialog })
}

pub fn order(worker: &str, order: Order) -> Effect {
    Effect::Order { worker: worker.into(), order }
}

pub fn branch(name: &str, [staged, unstaged, untracked]: [u32; 3]) -> Git {
    Git::Branch { name: name.into(), staged, unstaged, untracked }
}

pub fn said(lines: impl IntoIterator<Item = String>) -> Option<Vec<Line>> {
    Some(lines.into_iter().map(|text| Line { voice: Voice::Said, text }).collect())
}

pub fn draw(top: &mut Top, overview: &Overview, width: u16, height: u16) -> String {
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
    top.draw(overview, buffer.area, &mut buffer);
    let row = |y| (0..width).map(|x| buffer[(x, y)].symbol()).collect::<String>().trim_end().to_owned() + "\n";
    (0..height).map(row).collect()
}

#[track_caller]
pub fn shows(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

#[track_caller]
pub fn refuses(effects: Vec<Effect>, part: &str) {
    assert!(matches!(&effects[..], [Effect::Error(error)] if error.contains(part)), "{effects:?}");
}

impl World {
    pub fn new() -> Self {
        let mut state = State { now: NOW, git: branch("main", [0; 3]), ..State::default() };
        (state.team.id, state.team.head.cwd) = (SESSION.into(), "/home/dev/textkit".into());
        Self { state, ui: Ui::default() }.sized(100, 40)
    }

    pub fn sized(mut self, columns: u16, rows: u16) -> Self {
        self.input(Input::Size { columns, rows });
        self
    }

    /// A little of everything.
    pub fn busy() -> Self {
        let mut world = Self::new();
        world.task("Agree on the API", TaskStatus::Completed);
        world.task("Hand out the helpers", TaskStatus::Completed);
        world.task("Write the release notes", TaskStatus::InProgress).note = Some("Mention the new flag.".into());
        world.task("Tag the release", TaskStatus::Pending);
        world.work("Text helpers");
        let running = |name, title, phase, seconds: u64, cost, [added, removed]: [u32; 2], world: &mut Self| {
            let done = phase == ended(Outcome::Landed);
            let status = if done { Status::Completed } else { Status::Active };
            let todo = world.todo(title, "owner: delegate\nIt has a test of its own.", status, Some(40));
            let worker = world.worker(name, phase);
            let spec = Spec { assignment: title.into(), model: "acme/swift-2".into(), ..Spec::default() };
            (worker.spec, worker.created, worker.since) = (spec.into(), NOW - 250_000, NOW - 40_000);
            (worker.worked, worker.usage.cost) = (seconds * 1000, cost);
            worker.todo = Some(TodoRef { id: todo, work: "W1".into(), made: false });
            worker.checkout = Some(Checkout { added, removed, head: "work".into(), ..Checkout::default() });
            worker.setup.is_complete = true;
        };
        let question = asking("Reverse by code point or by grapheme?", None);
        running("slug", "Add slugify", ended(Outcome::Landed), 95, 0.21, [18, 2], &mut world);
        running("docs", "Document the helpers", Phase::Running, 8, 0.03, [24, 0], &mut world);
        running("upper", "Add upper", Phase::Running, 85, 0.11, [3, 1], &mut world);
        running("rev", "Add reverse", question, 30, 0.07, [0, 0], &mut world);
        running("shout", "Add shout", Phase::Held, 0, 0.0, [0, 0], &mut world);
        (world.edit("docs").activity, world.edit("docs").percent) = ("edit README.md".into(), Some(40));
        Arc::make_mut(&mut world.edit("shout").spec).after = vec!["upper".into(), "rev".into()];
        let upper = world.edit("upper");
        (upper.activity, upper.repairs) = ("bash pytest t_upper.py".into(), 1);
        upper.verify_output = "t_upper.py F\n1 failed in 0.02s".into();
        world.nested("links", "docs", Phase::Running).activity = "grep http".into();
        let transcript = [
            (Voice::Heard, "Add upper"),
            (Voice::Called, "edit text.py"),
            (Voice::Got, "Replaced 1 block."),
            (Voice::Fault, "1 failed"),
            (Voice::Said, "The test expects ß to become SS."),
        ];
        world.state.detail = Detail {
            worker: "upper".into(),
            transcript: Some(transcript.map(|(voice, text)| Line { voice, text: text.into() }).into()),
            diff: Some(
                "--- a/text.py\n+++ b/text.py\n@@ -1,2 +1,2 @@\n def upper(s):\n-\tpass\n+\treturn s.upper()".into(),
            ),
        };
        world
    }

    pub fn task(&mut self, content: &str, status: TaskStatus) -> &mut Task {
        let list = Arc::make_mut(&mut self.state.branch.tasks);
        let (id, content) = (format!("t{}", list.tasks.len() + 1), content.into());
        list.updated_at = NOW;
        list.tasks.push_mut(Task { id, content, status, priority: Default::default(), note: None, updated_at: NOW })
    }

    pub fn work(&mut self, name: &str) {
        let works = Arc::make_mut(&mut self.state.branch.works);
        let (work_id, work_name, work_info) = (works.next_work_id(), name.into(), "What it is for.".into());
        let work = Work { work_id, work_name, work_info, status: Status::Active, created_at: 0, updated_at: 0 };
        works.apply(Change::WorkCreated { work }, 0);
    }

    pub fn todo(&mut self, name: &str, info: &str, status: Status, percent: Option<u8>) -> String {
        let works = Arc::make_mut(&mut self.state.branch.works);
        let id = works.next_todo_id();
        let todo = Todo {
            task_id: id.clone(),
            work_id: works.works.last().unwrap().work_id.clone(),
            task_name: name.into(),
            task_info: info.into(),
            status,
            completion_percent: percent,
            created_at: 0,
            updated_at: 0,
        };
        works.apply(Change::TodoCreated { todo }, 0);
        id
    }

    pub fn worker(&mut self, name: &str, phase: Phase) -> &mut Worker {
        let (id, parent) = (name.into(), SESSION.into());
        let worker =
            Worker { id, parent, name: name.into(), depth: 1, phase, created: NOW, since: NOW, ..Worker::default() };
        Arc::make_mut(self.state.team.workers.push_mut(worker.into()))
    }

    pub fn nested(&mut self, name: &str, parent: &str, phase: Phase) -> &mut Worker {
        self.edit(parent).has_delegated = true;
        let worker = self.worker(name, phase);
        (worker.parent, worker.depth) = (parent.into(), 2);
        worker
    }

    pub fn edit(&mut self, id: &str) -> &mut Worker {
        Arc::make_mut(self.state.team.workers.iter_mut().find(|worker| worker.id == id).unwrap())
    }

    pub fn monitor(&mut self, description: &str) -> &mut Monitor {
        let request: MonitorRequest = serde_json::from_str("{}").unwrap();
        let watched = Watched::Command { command: "make".into(), cwd: "/".into() };
        let monitor = request.into_monitor(watched, SESSION, "call", None);
        let monitor = Monitor { id: "1".into(), description: description.into(), created: NOW - 5000, ..monitor };
        Arc::make_mut(self.state.team.monitors.push_mut(monitor.into()))
    }

    pub fn letter(&mut self, purpose: Purpose) {
        let letter = Letter { id: "l".into(), to: SESSION.into(), anchors: vec![], purpose, text: "".into(), at: NOW };
        self.state.team.letters.push(letter.into());
    }

    pub fn input(&mut self, input: Input) -> Vec<Effect> {
        self.ui.input(input, &self.state.board())
    }

    pub fn run(&mut self, line: &str) -> Vec<Effect> {
        let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
        self.ui.command(name, arguments, &self.state.board())
    }

    pub fn after(mut self, line: &str) -> Self {
        self.run(line);
        self
    }

    pub fn press(&mut self, keys: &str) -> Vec<Effect> {
        keys.split_whitespace().flat_map(|name| self.input(Input::Key { key: key(name) })).collect()
    }

    pub fn reply(&mut self, value: &str) -> Vec<Effect> {
        self.input(Input::Reply { value: Some(value.into()) })
    }

    pub fn frame(&self, surface: Surface) -> Option<Frame> {
        let frames = self.ui.frames(&self.state.board());
        match surface {
            Surface::Dock => frames.dock,
            Surface::Panel => frames.panel,
            Surface::Screen => frames.screen,
        }
    }

    pub fn text(&self, surface: Surface) -> String {
        self.frame(surface).map(|frame| frame.to_string()).unwrap_or_default()
    }

    pub fn dock(&self) -> String {
        self.text(Surface::Dock)
    }

    pub fn screen(&self) -> String {
        self.text(Surface::Screen)
    }

    pub fn next_change(&self) -> Option<Millis> {
        self.ui.next_change(&self.state.board())
    }

    /// Each click region with the text under it, in a frame of narrow characters.
    pub fn regions(&self, surface: Surface) -> Vec<(String, Region)> {
        let text = self.text(surface);
        let under = |region: Region| {
            let row = text.lines().nth(region.y.into()).unwrap();
            (row.chars().skip(region.x.into()).take(region.width.into()).collect(), region)
        };
        self.frame(surface).unwrap().regions.into_iter().map(under).collect()
    }

    pub fn labels(&self, surface: Surface) -> Vec<String> {
        self.regions(surface).into_iter().map(|(label, _)| label).collect()
    }

    pub fn click(&mut self, surface: Surface, label: &str) -> Vec<Effect> {
        let (_, region) = self.regions(surface).into_iter().find(|(own, _)| own.trim() == label).expect(label);
        self.input(Input::Click { surface, x: region.x + region.width - 1, y: region.y })
    }
}
