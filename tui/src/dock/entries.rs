//! What belongs in the dock, in which order, and for how long.

use std::collections::HashSet;

use kelpie_agents::tasks::{Task, TaskStatus};
use kelpie_agents::team::{Monitor, Outcome, Phase, Purpose, Worker};
use kelpie_agents::works::Status;
use kelpie_agents::{MINUTE, Millis};

use crate::agents::item::next_tick;
use crate::ask::question;
use crate::board::Board;
use crate::works::{Delegates, Record};

const LINGER: Millis = 4000;
const TROUBLE_LINGER: Millis = 60 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Asking,
    Trouble,
    Undelivered,
    Repairing,
    Running,
    Pending,
    OwnTask,
    OwnTodo,
    Blocked,
    Finished,
}

impl Urgency {
    fn of(worker: &Worker) -> Self {
        match &worker.phase {
            Phase::Asking(_) => Self::Asking,
            Phase::Ended(ending) if !ending.outcome.is_success() || ending.outcome == Outcome::Kept => Self::Trouble,
            Phase::Ended(_) | Phase::Closing { .. } | Phase::Closed(_) => Self::Finished,
            Phase::Prepared | Phase::Held | Phase::Queued => Self::Pending,
            Phase::Running if worker.repairs > 0 => Self::Repairing,
            _ => Self::Running,
        }
    }

    /// When its trouble stops being news.
    pub fn expiry(worker: &Worker) -> Option<Millis> {
        (Self::of(worker) == Self::Trouble).then(|| worker.since + TROUBLE_LINGER)
    }

    pub fn lately(worker: &Worker, now: Millis) -> Self {
        if Self::expiry(worker).is_some_and(|at| at <= now) { Self::Finished } else { Self::of(worker) }
    }
}

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Worker { worker: &'a Worker, undelivered: bool },
    Monitor(&'a Monitor),
    Task(&'a Task),
    Record(Record<'a>),
}

pub struct Entries<'a> {
    pub list: Vec<(Urgency, Entry<'a>)>,
    /// When the first of them leaves.
    expiry: Option<Millis>,
    now: Millis,
}

impl<'a> Entries<'a> {
    pub fn gather(board: &Board<'a>, with_works: bool) -> Self {
        let mut entries = Self { list: Vec::new(), expiry: None, now: board.now };
        entries.add_workers(board);
        entries.add_monitors(board);
        entries.add_tasks(board);
        if with_works {
            entries.add_records(board);
        }
        entries.list.sort_by_key(|(urgency, _)| *urgency);
        entries
    }

    /// Times come from the records, so reopening an old session brings nothing back.
    fn linger(&mut self, urgency: Urgency, entry: Entry<'a>, since: Millis) {
        let span = if urgency == Urgency::Trouble { TROUBLE_LINGER } else { LINGER };
        if self.now.abs_diff(since) < span {
            self.list.push((urgency, entry));
            self.expiry = self.expiry.into_iter().chain([since + span]).min();
        }
    }

    fn add_workers(&mut self, board: &Board<'a>) {
        let letters = board.team.letters.iter().filter(|letter| letter.to == board.session);
        let results = letters.filter_map(|letter| match &letter.purpose {
            Purpose::Result { worker, .. } => Some(worker),
            _ => None,
        });
        let results: HashSet<_> = results.collect();
        for worker in board.team.descendants(board.session) {
            let (urgency, undelivered) = (Urgency::of(worker), results.contains(&worker.id));
            let entry = Entry::Worker { worker, undelivered: undelivered && worker.phase.ending().is_some() };
            if worker.parent != board.session {
                // A nested worker is its own parent's concern, unless only the user can answer it.
                if question(worker).is_some_and(|question| question.dialog.is_some()) {
                    self.list.push((urgency, entry));
                }
            } else if worker.phase.ending().is_none() {
                self.list.push((urgency, entry));
            } else if undelivered {
                self.list.push((urgency.min(Urgency::Undelivered), entry));
            } else if !worker.is_closed() && board.branch.holds_any(&worker.anchors) {
                self.linger(urgency, entry, worker.since);
            }
        }
    }

    fn add_monitors(&mut self, board: &Board<'a>) {
        let is_undelivered = |id: &String| {
            let mut letters = board.team.letters.iter();
            letters.any(|letter| matches!(&letter.purpose, Purpose::Signal { monitor } if monitor == id))
        };
        for monitor in board.team.monitors.iter().filter(|monitor| monitor.owner == board.session) {
            if monitor.end.is_none() {
                self.list.push((Urgency::Running, Entry::Monitor(monitor)));
            } else if is_undelivered(&monitor.id) {
                self.list.push((Urgency::Undelivered, Entry::Monitor(monitor)));
            }
        }
    }

    fn add_tasks(&mut self, board: &Board<'a>) {
        let list = &*board.branch.tasks;
        let with = |status| list.tasks.iter().filter(move |task| task.status == status);
        let mut current: Vec<_> = with(TaskStatus::InProgress).chain(with(TaskStatus::Blocked)).collect();
        if current.is_empty() {
            current.extend(list.unfinished().next());
        }
        if current.is_empty()
            && let Some(last) = with(TaskStatus::Completed).next_back().or(list.tasks.last())
        {
            self.linger(Urgency::OwnTask, Entry::Task(last), list.updated_at);
        }
        self.list.extend(current.into_iter().map(|task| (Urgency::OwnTask, Entry::Task(task))));
    }

    fn add_records(&mut self, board: &Board<'a>) {
        let (works, holders) = (&*board.branch.works, Delegates::of(board).holders);
        let shown: HashSet<_> = self.workers().map(|worker| &worker.id).collect();
        let mut spoken_for: HashSet<_> =
            self.workers().filter_map(|worker| Some(&worker.todo.as_ref()?.work)).collect();
        for todo in &works.todos {
            // A worker's row stands for its todo, and a todo made for a worker leaves with it.
            let is_its_row = |worker: &Worker| {
                let is_made = worker.todo.as_ref().is_some_and(|todo| todo.made);
                shown.contains(&worker.id) || todo.status.is_finished() || (is_made && todo.status == Status::Blocked)
            };
            let is_held = holders.get(todo.task_id.as_str()).is_some_and(|worker| is_its_row(worker));
            if !is_held {
                self.add_record(Record::Todo(todo), todo.updated_at);
            }
            if !todo.status.is_finished() {
                spoken_for.insert(&todo.work_id);
            }
        }
        for work in works.works.iter().filter(|work| !spoken_for.contains(&work.work_id)) {
            self.add_record(Record::Work(work), work.updated_at);
        }
    }

    fn add_record(&mut self, record: Record<'a>, updated: Millis) {
        match record.status() {
            Status::Active => self.list.push((Urgency::OwnTodo, Entry::Record(record))),
            Status::Blocked => self.list.push((Urgency::Blocked, Entry::Record(record))),
            Status::Completed | Status::Cancelled => self.linger(Urgency::Finished, Entry::Record(record), updated),
        }
    }

    pub fn workers(&self) -> impl Iterator<Item = &'a Worker> {
        self.list.iter().filter_map(|(_, entry)| match entry {
            Entry::Worker { worker, .. } => Some(*worker),
            _ => None,
        })
    }

    pub fn count(&self, urgency: Urgency) -> usize {
        self.list.iter().filter(|(own, _)| *own == urgency).count()
    }

    pub fn next_change(&self) -> Option<Millis> {
        let has_clock = |(_, entry): &(Urgency, Entry)| match entry {
            Entry::Worker { worker, .. } => worker.phase.is_active(),
            Entry::Monitor(monitor) => monitor.end.is_none(),
            _ => false,
        };
        self.list.iter().any(has_clock).then(|| next_tick(self.now)).into_iter().chain(self.expiry).min()
    }
}
