//! When a session's run goes on, waits or starts: it answers boundaries, and wakes an idle session.

use std::sync::Arc;
use std::time::Duration;

use actix::{AsyncContext, Context, SpawnHandle};
use kelpie_agents::Millis;
use kelpie_agents::settle::Moment;
use kelpie_agents::team::{Answer, Phase, Stop};

use super::crew::Crew;
use super::session::View;
use super::supervise::actor;
use crate::link::{Link, Replier};
use crate::now;
use crate::protocol::{Boundary, Manner, Push};

/// Pi refuses a wake-up while it compacts, and says nothing when that is over.
const RETRY: Millis = 250;
const START_PATIENCE: Millis = 60_000;
/// A Pi that loses its terminal aborts its run first, exactly as for Esc, and is gone within this time.
const ABORT_DOUBT: Millis = 1000;

pub struct Settle {
    link: Link,
    crew: Arc<Crew>,
    view: View,
    /// The session's last words, while it is idle.
    rest: Option<Answer>,
    /// Letters up to this time came while the session was closed. They are shown, and start no run.
    opened: Option<Millis>,
    /// Until then its last words may be those of a Pi that is dying.
    doubt: Millis,
    offer: Option<Offer>,
    timer: Option<SpawnHandle>,
}

struct Offer {
    letters: Vec<String>,
    first: Millis,
    last: Millis,
}

actor!(Settle, consider);

impl Settle {
    pub fn new(link: Link, crew: Arc<Crew>, view: View, rest: Option<Answer>, opened: bool) -> Self {
        let opened = (opened && view.worker().is_none()).then(now);
        Self { link, crew, view, rest, opened, doubt: 0, offer: None, timer: None }
    }

    pub fn update(&mut self, view: View, ctx: &mut Context<Self>) {
        self.view = view;
        self.consider(ctx);
    }

    /// A run is under way, so its last words are those of an earlier one.
    pub fn stir(&mut self) {
        (self.rest, self.offer, self.opened) = (None, None, None);
    }

    pub fn boundary(&mut self, view: View, boundary: Boundary, reply: Replier, ctx: &mut Context<Self>) {
        let Boundary { moment, memo, carrying } = boundary;
        reply.give(Ok(view.scene(now()).decide(&moment, memo.unwrap_or_default(), &carrying)));
        match moment {
            Moment::Settled { answer, .. } => {
                let is_in_pane = view.worker().is_some_and(|it| it.pane.is_some() && it.phase.is_live());
                self.doubt = if is_in_pane && answer.stop == Stop::Aborted { now() + ABORT_DOUBT } else { 0 };
                self.rest = Some(answer);
            }
            Moment::Compacted { .. } => {}
            _ => self.stir(),
        }
        self.update(view, ctx);
    }

    fn consider(&mut self, ctx: &mut Context<Self>) {
        let now = now();
        self.timer.take().map(|timer| ctx.cancel_future(timer));
        if let Some(due) = self.act(now) {
            self.timer = Some(ctx.run_later(Duration::from_millis(due.saturating_sub(now)), |settle, ctx| {
                settle.link.push(&Push::Nudge);
                settle.consider(ctx);
            }));
        }
    }

    /// Returns when to look again.
    fn act(&mut self, now: Millis) -> Option<Millis> {
        let scene = self.view.scene(now);
        let (mail, id) = (scene.mail(&[]), self.view.session.clone());
        let later = mail.due.filter(|due| *due > now);
        let Some(answer) = &self.rest else { return later };
        if now < self.doubt {
            return Some(self.doubt);
        }
        let is_news = |opened| !mail.letters.is_empty() && mail.letters.iter().all(|letter| letter.at <= opened);
        let manner = if self.opened.is_some_and(is_news) && !scene.profile.mode.is_one_shot() {
            Manner::Show
        } else if !mail.is_due(now) || !scene.may_wake() {
            self.offer = None;
            if let Some(worker) = self.view.worker().filter(|worker| worker.phase == Phase::Running && worker.briefed) {
                let (answer, stranded, step) = (answer.clone(), scene.stranded(), worker.step);
                self.crew.observe(move |team, now| {
                    if team.is_at(&id, step) {
                        team.strand(&id, stranded);
                        team.rested(&id, answer, now);
                    }
                });
            }
            return later;
        } else if mail.letters.iter().all(|letter| letter.is_notice()) {
            Manner::Turn
        } else {
            Manner::Prompt
        };
        let letters: Vec<String> = mail.letters.iter().map(|letter| letter.id.clone()).collect();
        let offer = self.offer.get_or_insert(Offer { letters: Vec::new(), first: now, last: 0 });
        if self.view.worker().is_some() && now > offer.first + START_PATIENCE {
            self.crew.observe(move |team, now| team.unstartable(&id, "its Pi did not take up its message", now));
            return None;
        }
        if offer.letters != letters || now >= offer.last + RETRY {
            (offer.letters, offer.last) = (letters.clone(), now);
            self.link.push(&Push::Wake { note: scene.follow_up(&mail.letters), letters, manner });
        }
        Some(offer.last + RETRY)
    }
}
