//! What the user says to Kelpie from inside Pi: slash commands as text, `@name`, and leaving.

use std::sync::Arc;

use kelpie_agents::profile::Mode;
use kelpie_agents::tasks::Edit;
use kelpie_agents::team::{By, Message, Phase, Question, Worker};
use kelpie_agents::tools::args::MAX_TEXT;
use kelpie_agents::{Result, text};

use super::Session;
use crate::link::Replier;
use crate::now;
use crate::protocol::{CommandReply, Departure, Level, Push};

impl Session {
    pub(super) fn command(&mut self, name: &str, args: &str, reply: Replier) {
        let say = |text: String| Ok(CommandReply { text: Some(text), confirm: None });
        let view = &self.view;
        let words: Vec<&str> = args.split_whitespace().collect();
        if view.profile.mode == Mode::Tui && (name, args) != ("tasks", "status") {
            let (name, args) = (name.to_owned(), args.to_owned());
            self.screens.tell(move |screens, ctx| screens.command(&name, &args, ctx));
            return reply.give(Ok(CommandReply::default()));
        }
        reply.give(match (name, &words[..]) {
            ("tasks", [] | ["status"]) => say(view.branch.tasks.summary()),
            ("tasks", ["clear", "--yes"]) => {
                self.edit_tasks(Edit::Clear).and_then(|()| say("The task list is cleared.".into()))
            }
            ("tasks", ["clear"]) if view.profile.mode.is_one_shot() => {
                Err("There is nobody to confirm this. Run /tasks clear --yes.".into())
            }
            ("tasks", ["clear"]) => Ok(CommandReply { text: None, confirm: Some("Clear the whole task list?".into()) }),
            ("tasks", _) => Err("/tasks takes status or clear.".into()),
            ("works", _) => say(view.branch.works.summary()),
            ("agents", _) => say(view.team.listing(&view.session, now())),
            _ => Err(format!("/{name} needs Pi's terminal interface. /works gives the works as text.")),
        });
    }

    pub fn edit_tasks(&mut self, edit: Edit) -> Result<()> {
        let tasks = self.view.branch.tasks.edited(edit, now())?;
        self.link.push(&Push::Append { entries: vec![self.view.branch.record_tasks(tasks)] });
        self.show();
        Ok(())
    }

    fn open_workers(&self) -> impl Iterator<Item = &Arc<Worker>> {
        self.view.team.children(&self.view.session).rev().filter(|worker| !worker.is_closed())
    }

    /// Whom the user's input is for, if not this session's model, and the words for them.
    fn addressee<'a>(&self, input: &'a str) -> Option<(Arc<Worker>, &'a str)> {
        let mentioned = || {
            let (name, words) = input.trim().strip_prefix('@')?.split_once(char::is_whitespace)?;
            let name = name.trim_end_matches([':', ',']);
            let worker = self.open_workers().find(|worker| worker.name.to_lowercase() == name.to_lowercase())?;
            // If a file has that name, it is Pi's `@file`.
            (!self.view.profile.cwd.join(name).is_file()).then_some((worker, words))
        };
        // In an asking worker's own pane, Pi would queue the answer behind the call that waits for it.
        let asker = || self.view.worker().filter(|it| matches!(it.phase, Phase::Asking(_))).map(|it| (it, input));
        mentioned().or_else(asker).map(|(worker, words)| (Arc::clone(worker), words))
    }

    pub(super) fn mention(&self, key: String, input: &str, reply: Replier) {
        let Some((worker, words)) = self.addressee(input) else { return reply.give(Ok(None::<String>)) };
        let (crew, message) =
            (self.crew.clone(), Message { key, anchor: None, text: words.trim().into(), by: By::User, verify: None });
        actix::spawn(async move {
            let sent = format!("Sent to {}.", worker.name);
            let send = move |team: &mut kelpie_agents::team::Team, now| {
                text::within("The message", &message.text, MAX_TEXT)?;
                team.send(&worker.id, message, now)
            };
            reply.give(crew.order(send).await.map(|_| sent));
        });
    }

    /// An RPC client has no dock, and nothing else would tell its user.
    pub(super) fn announce_dialogs(&mut self) {
        if self.view.profile.mode != Mode::Rpc || self.view.worker().is_some() {
            return;
        }
        let dialogs = self.view.team.workers.iter().filter_map(|worker| match &worker.phase {
            Phase::Asking(Question { dialog: Some(_), text, .. }) => Some((worker, text)),
            _ => None,
        });
        let announced = std::mem::take(&mut self.announced);
        for (worker, text) in dialogs {
            let (name, dialog) = (&worker.name, (worker.id.clone(), worker.step));
            if !announced.contains(&dialog) {
                self.link
                    .notify(Level::Warning, format!("{name} asks: {text}\nAnswer with `kelpie send {name} ANSWER`."));
            }
            self.announced.push(dialog);
        }
    }

    pub(super) fn completions(&self, prefix: &str) -> Vec<(String, String)> {
        let fitting =
            self.open_workers().filter(|worker| worker.name.to_lowercase().starts_with(&prefix.to_lowercase()));
        fitting
            .take(20)
            .map(|worker| (worker.name.clone(), format!("worker, {}: {}", worker.state(), worker.title())))
            .collect()
    }

    pub(super) fn leave(&mut self, reason: &str) -> Option<String> {
        if self.view.worker().is_some() {
            // A launcher says how Pi ended. A switch of session ends nothing, so only the bridge can say it.
            if !self.hosted && !["quit", "reload"].contains(&reason) {
                // The pane is the user's now, which must be on record before the departure would close it.
                let (id, crew) = (self.view.session.clone(), self.crew.clone());
                let given_up = self.report(|team, id, _| team.left_pane(id));
                actix::spawn(async move {
                    let _ = given_up.await;
                    crew.depart(&id, Departure::Quit);
                });
            } else if !self.hosted && reason == "quit" && self.heritage.env.get("KELPIE_MARK").is_none() {
                // Herdr reopened it, with no launcher. Whether Herdr lives on tells a quit from a shutdown.
                self.crew.depart(&self.view.session, Departure::HungUp);
            }
            return None;
        }
        let team = &self.view.team;
        if team.head.parent_process.is_some() && !["quit", "reload"].contains(&reason) {
            self.report(|team, _, _| team.head.parent_process = None);
        }
        let workers = team.workers.iter().filter(|worker| worker.phase.is_active()).count();
        let counts = [(workers, "worker"), (team.running_monitors().count(), "monitor")];
        let going: Vec<_> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| text::count(*count, noun)).collect();
        let ways = match workers {
            0 => "`kelpie stop --all` ends every session's workers and monitors.",
            _ => "Watch with `kelpie top`, end one with `kelpie stop NAME`, or resume that session.",
        };
        (!going.is_empty() && reason != "reload")
            .then(|| format!("Kelpie: {} still running. {ways}", going.join(" and ")))
    }
}
