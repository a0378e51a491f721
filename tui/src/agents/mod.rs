//! `/agents`: a tree of workers above the transcript, diff or verify output of the selected one.

pub mod item;
mod tabs;
mod tree;

use std::ops::Range;

use kelpie_agents::team::{Dialog, Worker};

pub use tabs::Tab;
pub use tree::{Scene, Scope};

use crate::ask::{Ask, Step, question};
use crate::board::Wanted;
use crate::event::{Effect, Key, Order};
use crate::frame::Tone;
use crate::paint::chrome::{self, Border};
use crate::paint::{Cursor, Pager, Row, Size, around, table, wrap};
use tabs::Content;
use tree::{Node, id};

#[derive(Debug, Default)]
pub struct AgentsScreen {
    cursor: Cursor,
    tab: Tab,
    pager: Pager,
}

/// The parts that frame the selected worker's content, and the height that they leave for it.
struct Plan {
    list: Vec<Row>,
    shown: Range<usize>,
    question: Vec<Row>,
    /// In place of `question`, when that does not fit.
    long_question: Vec<Row>,
    hints: Vec<Row>,
    height: usize,
}

fn hints(scene: &Scene, worker: Option<&Worker>, width: usize) -> Vec<Row> {
    let (keys, arrows, pages) = (scene.keys, scene.keys.arrows(), scene.keys.pages());
    let mut hints = Vec::new();
    if let Some(worker) = worker {
        hints.extend([(&*arrows, "select"), ("tab", "view"), (&pages, "scroll")]);
        hints.push((&keys.confirm, if question(worker).is_some() { "answer" } else { "steer" }));
        hints.extend([("i", "interrupt"), ("l", "land"), ("x", "close")]);
        hints.extend(worker.pane.as_ref().map(|_| ("d", "pane")));
    }
    hints.push((&keys.cancel, if scene.is_grouped() { "quit" } else { "back" }));
    chrome::hints(&hints, width)
}

fn open_question(worker: &Worker, width: usize) -> Vec<Row> {
    let Some(question) = question(worker) else { return Vec::new() };
    let mut words = format!("? {}", question.text);
    if let Some(Dialog::Select { options }) = &question.dialog {
        words.push('\n');
        words.extend(options.iter().zip(1..).map(|(option, number)| format!("  {number}. {option}")));
    }
    wrap(&words, Tone::Warning, width)
}

/// At most `height` rows around the selected worker, and which workers they hold.
fn list(scene: &Scene, nodes: &[Node], selected: usize, size: Size) -> (Vec<Row>, Range<usize>) {
    let is_headed = |at: usize, first: usize| {
        scene.is_grouped() && (at == first || !std::ptr::eq(nodes[at].team, nodes[at - 1].team))
    };
    let fits = |shown: &Range<usize>| {
        shown.len() + shown.clone().filter(|at| is_headed(*at, shown.start)).count() <= size.height
    };
    let windows = (1..=size.height).rev().map(|count| around(selected, nodes.len(), count));
    let shown = windows.into_iter().find(fits).unwrap_or_else(|| around(selected, nodes.len(), 1));
    let items = nodes[shown.clone()].iter().map(|node| node.item(scene.now)).collect();
    let mut rows = Vec::new();
    for (at, row) in shown.clone().zip(table::lay_out(items, size.width.saturating_sub(2))) {
        if is_headed(at, shown.start) {
            rows.push(nodes[at].heading(size.width));
        }
        rows.push(row.choice(at == selected, size.width));
    }
    (rows, shown)
}

impl AgentsScreen {
    pub fn select(&mut self, worker: &str) {
        self.cursor = Cursor::on(worker);
        self.show(self.tab);
    }

    /// Holds the selection on its worker, so that a reordering cannot redirect the next key.
    pub fn pin(&mut self, scene: &Scene) {
        self.cursor.shift(0, &scene.nodes(), id);
    }

    pub fn show(&mut self, tab: Tab) {
        (self.tab, self.pager) = (tab, tab.pager());
    }

    fn selected<'a>(&self, nodes: &[Node<'a>]) -> Option<&'a Worker> {
        nodes.get(self.cursor.index(nodes, id)).map(|node| node.worker)
    }

    pub fn wanted(&self, scene: &Scene) -> Option<Wanted> {
        Some(Wanted { part: self.tab.part()?, worker: self.selected(&scene.nodes())?.id.clone() })
    }

    fn plan(&self, scene: &Scene, nodes: &[Node], size: Size) -> Plan {
        let (width, worker) = (size.width.saturating_sub(chrome::SIDES), self.selected(nodes));
        let hints = hints(scene, worker, width);
        let body = size.height.saturating_sub(hints.len() + 4);
        let share = if scene.is_grouped() { body * 2 / 3 } else { body / 2 };
        let room = Size { width, height: share.max(1) };
        let (list, shown) = list(scene, nodes, self.cursor.index(nodes, id), room);
        let mut question = worker.map(|worker| open_question(worker, width)).unwrap_or_default();
        let rest = body.saturating_sub(list.len());
        let long_question = if question.len() + 2 > rest { std::mem::take(&mut question) } else { Vec::new() };
        Plan { height: rest - question.len(), list, shown, question, long_question, hints }
    }

    pub fn scroll(&mut self, by: isize, scene: &Scene, size: Size) {
        let nodes = scene.nodes();
        let Some(worker) = self.selected(&nodes) else { return };
        let Plan { height, long_question, .. } = self.plan(scene, &nodes, size);
        let content = Content::of(self.tab, worker, scene.detail, long_question);
        let width = size.width.saturating_sub(chrome::SIDES);
        self.pager.scroll(by, content.count(), height, &|at| content.rows(at, width));
    }

    pub fn key(&mut self, key: &Key, scene: &Scene, size: Size) -> Step {
        let nodes = scene.nodes();
        self.cursor.shift(key.step().unwrap_or(0), &nodes, id);
        let Some(worker) = self.selected(&nodes) else { return Step::Stay };
        let order = |order| Effect::Order { worker: worker.id.clone(), order };
        match (key, key.name()) {
            (Key::Confirm, _) | (_, "s" | "a") => return Step::Ask(Ask::message(worker)),
            (_, "i") => return Step::Do(order(Order::Interrupt)),
            (_, "l") if worker.phase.ending().is_none() => return Step::Do(Effect::Error(worker.too_early_to_land())),
            (_, "l") => {
                let title = format!("Land {} ({})? That merges its work as it is.", worker.name, worker.state());
                return Step::Ask(Ask::confirm(&title, order(Order::Land)));
            }
            (_, "x") => {
                let title = format!("Close {}? It cannot be resumed; its work is kept.", worker.name);
                return Step::Ask(Ask::confirm(&title, order(Order::Close)));
            }
            (_, "d") => {
                return Step::Do(match worker.pane.as_ref().filter(|_| !worker.is_closed()) {
                    Some(pane) => Effect::FocusPane(pane.id.clone()),
                    None => Effect::Error("That worker has no pane.".into()),
                });
            }
            (_, "tab" | "right") => self.show(self.tab.turned(1)),
            (_, "shift+tab" | "left") => self.show(self.tab.turned(-1)),
            (_, "home") => self.pager = Pager::START,
            (_, "end") => self.pager = Pager::default(),
            _ if key.step().is_some() => self.show(self.tab),
            _ => {
                if let Some(by) = key.page(self.plan(scene, &nodes, size).height) {
                    self.scroll(by, scene, size);
                }
            }
        }
        Step::Stay
    }

    pub fn rows(&self, scene: &Scene, size: Size) -> Vec<Row> {
        let (nodes, border) = (scene.nodes(), Border(size.width, Tone::Border));
        let (plan, (title, cost)) = (self.plan(scene, &nodes, size), scene.title(&nodes));
        let mut rows = vec![border.top(title, cost)];
        if let Some(worker) = self.selected(&nodes) {
            let content = Content::of(self.tab, worker, scene.detail, plan.long_question);
            let (_, mut body) = self.pager.view(content.count(), plan.height, &|at| content.rows(at, border.inner()));
            body.resize_with(plan.height, Row::default);
            let about = Row::quoted(&worker.name, Tone::Text).beside(Row::quoted(&worker.spec.model, Tone::Dim));
            let tabs = self.tab.strip();
            let about = about.clip(size.width.saturating_sub(tabs.width() + 8));
            rows.extend(border.around(plan.list));
            rows.push(border.divider(tabs, about));
            rows.extend(border.around(body.into_iter().chain(plan.question)));
        } else {
            rows.push(border.sides(Row::of("No workers yet. Ask Pi to delegate something.", Tone::Muted)));
        }
        rows.push(border.divider(Row::default(), Row::default()));
        rows.extend(border.around(plan.hints));
        rows.push(border.bottom(Row::default(), chrome::range(plan.shown, nodes.len())));
        rows
    }
}
