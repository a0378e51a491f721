//! What parents and the user do. Any order may arrive twice.

use kelpie_agents::team::{By, Phase, Repo, Spec, Team};
use kelpie_agents::{Millis, Result};

use super::World;
use crate::support::{ROOT, message, worker};

impl World {
    fn order(&mut self, order: impl Fn(&mut Team, Millis) -> Result<()>) -> bool {
        let (seed, repeated) = (self.seed, self.one_in(3));
        self.apply(|team, now| {
            let before = team.clone();
            let accepted = order(team, now).is_ok();
            assert!(accepted || *team == before, "seed {seed}: a refusal changed something");
            if repeated {
                let once = team.clone();
                let _ = order(team, now);
                assert!(*team == once, "seed {seed}: a repeat changed something");
            }
            accepted
        })
    }

    pub fn delegate(&mut self, parent: &str) {
        let siblings: Vec<_> = self.team.children(parent).map(|worker| worker.id.clone()).collect();
        let spec = Spec {
            assignment: "Build it".into(),
            after: siblings.into_iter().filter(|_| self.one_in(4)).collect(),
            repo: self.one_in(2).then(Repo::default),
            verify: self.one_in(3).then(|| "make check".into()),
            max_cost_usd: self.one_in(4).then_some(2.0),
            max_minutes: self.one_in(8).then_some(0.05),
            ..Spec::default()
        };
        let mut new = worker(&format!("w{}", self.team.workers.len()), parent, spec);
        new.land_on = (new.spec.repo.is_some() && self.rng.bool()).then(|| "main".into());
        new.anchors = vec![self.rng.u8(..2).to_string()];
        if self.one_in(10) {
            new.phase = Phase::Prepared;
        }
        self.order(|team, now| team.create(new.clone(), now));
    }

    pub fn meddle(&mut self) {
        let Some(worker) = self.rng.choice(&self.team.workers).cloned() else { return };
        let can_act = worker.parent == ROOT || self.team.worker(&worker.parent).unwrap().phase == Phase::Running;
        let by = if can_act && self.rng.bool() { By::Parent } else { By::User };
        let (id, words) = (&worker.id, message(&format!("call-{}", self.rng.u64(..)), by));
        let unfinished = worker.phase.ending().is_none();
        let stopping = matches!(worker.phase, Phase::Stopping(_));
        match self.rng.u8(..10) {
            0..4 => {
                // Only the user, or a parent that can have heard of the stop, may undo it.
                self.seat(id).stopped_by_user &= by == By::Parent && stopping;
                self.order(|team, now| team.send(id, words.clone(), now));
            }
            4..6 => {
                self.seat(id).stopped_by_user |= by == By::User && unfinished && !stopping;
                self.order(|team, now| team.interrupt(id, by, now));
            }
            6 => {
                self.seat(id).results_owed += u32::from(by == By::User && unfinished);
                let discard = self.rng.bool();
                self.apply(|team, now| team.close(id, discard, by, now)).unwrap();
            }
            7 => self.kill(id),
            _ if unfinished => {}
            _ => {
                let seat = self.seat(id);
                (seat.ordered_to_land, seat.stopped_by_user) = (true, false);
                let accepted = self.order(|team, now| team.land(id, "main".into(), words.clone(), now));
                self.seat(id).ordered_to_land = accepted;
            }
        }
    }
}
