//! Keeping each delegated todo true to its worker, and Pi's totals true to what workers spent.
//!
//! A todo is written when its worker's state differs from the one last booked on this branch. So it
//! catches up after the parent was closed, and an edit by the model stands until the worker moves on.

use std::collections::HashMap;
use std::sync::Arc;

use crate::branch::{Branch, Entry};
use crate::delegate::{Parent, Request};
use crate::team::{Outcome, Phase, Team, TodoRef, Worker};
use crate::works::info::Owner;
use crate::works::{Change, Event, MAX_TODOS, MAX_WORKS, Mark, Status, Todo, TodoPatch, Work, WorkPatch, info};
use crate::{Millis, Result, text};

const WORK_NAME: &str = "Delegated work";
const WORK_INFO: &str = "Kelpie keeps this work for workers that were given no todo.";
const STRAY: &str = "none (its worker belongs to another session, which gets the result)";

/// The latest worker of each delegated todo on this branch.
pub fn holders<'a>(branch: &Branch, team: &'a Team, session: &'a str) -> HashMap<&'a str, &'a Arc<Worker>> {
    let here = team.children(session).filter(|worker| branch.holds_any(worker.anchors.get(..1).unwrap_or_default()));
    here.filter_map(|worker| Some((worker.todo.as_ref()?.id.as_str(), worker))).collect()
}

/// The todo for a new worker. With the lists full, it goes without one.
pub fn assign(request: &Request, parent: &Parent) -> Result<Option<TodoRef>> {
    let works = &parent.branch.works;
    let work = request.work_id.as_deref().map(|id| works.known_work(id)).transpose()?;
    let Some(id) = &request.task_id else {
        let ours = || works.works.iter().rfind(|work| work.work_info == WORK_INFO).map(|work| work.work_id.clone());
        let new = || (works.works.len() < MAX_WORKS).then(|| works.next_work_id());
        let work = work.map(|work| work.work_id.clone()).or_else(ours).or_else(new);
        let room = works.todos.len() < MAX_TODOS;
        return Ok(work.filter(|_| room).map(|work| TodoRef { id: works.next_todo_id(), work, made: true }));
    };
    let todo = works.known_todo(id)?;
    if work.is_some_and(|work| work.work_id != todo.work_id) {
        return Err(format!("taskId {id} belongs to {}. Leave out workId.", todo.work_id));
    }
    match holders(parent.branch, parent.team, parent.session).get(id.as_str()) {
        Some(holder) if holder.phase.ending().is_none() => Err(format!(
            "{id} is held by the worker {}, which is {}. Use AgentSend, or close it first.",
            holder.name,
            holder.state()
        )),
        _ => Ok(Some(TodoRef { id: id.clone(), work: todo.work_id.clone(), made: false })),
    }
}

/// Applies to `branch` what its session has not yet recorded, and returns that as entries.
pub fn reconcile(branch: &mut Branch, team: &Team, session: &str, now: Millis) -> Vec<Entry> {
    let holders = holders(branch, team, session);
    let mut books = Books { branch, entries: Vec::new(), now };
    for worker in team.children(session) {
        if let Some(todo) =
            worker.todo.as_ref().filter(|todo| holders.get(todo.id.as_str()).is_some_and(|own| own.id == worker.id))
        {
            books.book(worker, todo);
        }
        if worker.phase.ending().is_some() {
            let note = format!("{} ({})", worker.name, worker.id);
            books.entries.extend(books.branch.record_usage(note, &worker.spec.model, team.usage(worker)));
        }
    }
    let booked = &books.branch.booked;
    if team.children(session).filter(|worker| booked.contains_key(&worker.id)).count() < booked.len() {
        books.block_strays(&holders);
    }
    books.entries
}

/// What follows from the model's edit of a todo: a worker's stays delegated, and Kelpie's work follows.
pub fn follow_edit(branch: &mut Branch, team: &Team, session: &str, now: Millis) -> Vec<Entry> {
    let (holders, works) = (holders(branch, team, session), Arc::clone(&branch.works));
    let mut books = Books { branch, entries: Vec::new(), now };
    for todo in &works.todos {
        if let Some(worker) = holders.get(todo.task_id.as_str())
            && worker.phase.ending().is_none()
            && info::owner(&todo.task_info) == Owner::Unassigned
        {
            let task_info = Some(details(&todo.task_info, &worker.name, worker));
            let patch = TodoPatch { task_info, ..TodoPatch::default() };
            books.record(Change::TodoUpdated { task_id: todo.task_id.clone(), patch }, None);
        }
    }
    for work in works.works.iter().filter(|work| work.work_info == WORK_INFO) {
        books.settle_work(&work.work_id);
    }
    books.entries
}

fn open_pane(worker: &Worker) -> Option<&str> {
    worker.pane.as_ref().map(|pane| pane.id.as_str()).filter(|_| !worker.is_closed())
}

fn details(info: &str, line: &str, worker: &Worker) -> String {
    let monitor = worker.monitor_id();
    info::delegated(info, line, open_pane(worker).map(|pane| (pane, monitor.as_str())))
}

struct Books<'a> {
    branch: &'a mut Branch,
    entries: Vec<Entry>,
    now: Millis,
}

fn status(worker: &Worker, todo: &TodoRef) -> Status {
    match (&worker.phase, worker.outcome()) {
        (_, Some(Outcome::Done | Outcome::Verified | Outcome::Landed)) => Status::Completed,
        _ if worker.is_closed() && todo.made => Status::Cancelled,
        (Phase::Held | Phase::Asking(_), _) | (_, Some(_)) => Status::Blocked,
        _ => Status::Active,
    }
}

impl Books<'_> {
    fn record(&mut self, change: Change, booked: Option<Mark>) {
        let mut event = Event::new(change, self.now);
        event.booked = booked;
        self.entries.push(self.branch.record(event));
    }

    fn book(&mut self, worker: &Worker, todo: &TodoRef) {
        let status = status(worker, todo);
        let standing = match status {
            Status::Active => "",
            _ => worker.outcome_name().unwrap_or(worker.state()),
        };
        let percent = worker.percent.map(|percent| percent.min(99));
        let state = text::digest((status, standing, percent, open_pane(worker)));
        if self.branch.booked.get(&worker.id) == Some(&state) {
            return;
        }
        let line = match worker.phase.ending().map(|ending| text::gist(&ending.reason, 200)) {
            Some(reason) if !reason.is_empty() => format!("{} ({standing}: {reason})", worker.name),
            _ if standing.is_empty() => worker.name.clone(),
            _ => format!("{} ({standing})", worker.name),
        };
        let keep = |info: &str| details(info, &line, worker);
        let booked = Some(Mark { worker: worker.id.clone(), state });
        let change = match self.branch.works.todo(&todo.id) {
            Some(current) if self.is_taken_back(current, worker) => return,
            Some(current) => {
                // A todo that was settled by hand stays so when its finished worker is merely closed.
                let settled = current.status.is_finished() && worker.is_closed() && !worker.is_discarded();
                let patch = TodoPatch {
                    task_info: Some(keep(&current.task_info)).filter(|info| *info != current.task_info),
                    status: (!settled).then_some(status),
                    completion_percent: percent.map(Some),
                    task_name: None,
                };
                Change::TodoUpdated { task_id: todo.id.clone(), patch }
            }
            None if self.branch.works.has_issued(&todo.id) => return,
            None => Change::TodoCreated {
                todo: Todo {
                    task_id: todo.id.clone(),
                    work_id: todo.work.clone(),
                    task_name: worker.title(),
                    task_info: keep(&text::cut(&text::line(&worker.spec.assignment), 500)),
                    status,
                    completion_percent: percent,
                    created_at: self.now,
                    updated_at: self.now,
                },
            },
        };
        self.open_work(&todo.work);
        self.record(change, booked);
        self.settle_work(&todo.work);
    }

    /// The parent has made the todo its own, and the worker has no success to add.
    fn is_taken_back(&self, todo: &Todo, worker: &Worker) -> bool {
        (worker.is_closed() || worker.outcome().is_some_and(|outcome| !outcome.is_success()))
            && self.branch.booked.contains_key(&worker.id)
            && info::owner(&todo.task_info) == Owner::Own
    }

    /// A fork copies the todos but not the workers, so no result will come for them here.
    fn block_strays(&mut self, holders: &HashMap<&str, &Arc<Worker>>) {
        let works = Arc::clone(&self.branch.works);
        let is_stray = |todo: &&Arc<Todo>| {
            !todo.status.is_finished()
                && !holders.contains_key(todo.task_id.as_str())
                && info::worker(&todo.task_info).is_some_and(|worker| worker != STRAY)
        };
        for todo in works.todos.iter().filter(is_stray) {
            let patch = TodoPatch {
                task_info: Some(info::delegated(&todo.task_info, STRAY, None)),
                status: Some(Status::Blocked),
                ..TodoPatch::default()
            };
            self.record(Change::TodoUpdated { task_id: todo.task_id.clone(), patch }, None);
            self.settle_work(&todo.work_id);
        }
    }

    fn open_work(&mut self, id: &str) {
        if !self.branch.works.has_issued(id) {
            let work = Work {
                work_id: id.into(),
                work_name: WORK_NAME.into(),
                work_info: WORK_INFO.into(),
                status: Status::Active,
                created_at: self.now,
                updated_at: self.now,
            };
            self.record(Change::WorkCreated { work }, None);
        }
    }

    /// Kelpie's own work follows its todos. The status of any other is the model's to set.
    fn settle_work(&mut self, id: &str) {
        let works = &self.branch.works;
        let any = |status| works.todos_of(id).any(|todo| todo.status == status);
        let status = [Status::Active, Status::Blocked].into_iter().find(|status| any(*status));
        let status = status.unwrap_or(Status::Completed);
        if works.work(id).is_some_and(|work| work.work_info == WORK_INFO && work.status != status) {
            let patch = WorkPatch { status: Some(status), ..WorkPatch::default() };
            self.record(Change::WorkUpdated { work_id: id.into(), patch }, None);
        }
    }
}

/// How far a worker is, by its own task list or else its own todos.
pub fn own_progress(branch: &Branch) -> Option<u8> {
    let (done, all) = branch.tasks.progress();
    let todos = || branch.works.todos.iter().filter(|todo| todo.status != Status::Cancelled);
    let by_todos = || {
        todos()
            .map(|todo| usize::from(todo.completion_percent.unwrap_or(0)))
            .sum::<usize>()
            .checked_div(todos().count())
    };
    (done * 100).checked_div(all).or_else(by_todos).map(|percent| percent as u8)
}
