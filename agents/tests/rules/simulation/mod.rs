//! Random histories of a team, with a daemon that crashes and reports that come late or twice.

mod checks;
mod orders;
mod reports;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use kelpie_agents::Millis;
use kelpie_agents::settings::Limits;
use kelpie_agents::team::{Phase, Team};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::support::ROOT;
use reports::Report;

const HISTORIES: u64 = 10_000;
const EVENTFUL_STEPS: usize = 45;
const STEPS_TO_REST: usize = 2000;

/// What outlives the daemon: a Pi session, and what an onlooker knows of it.
#[derive(Default)]
struct Seat {
    letters: BTreeSet<String>,
    /// It has been told something and has not given its final answer since.
    busy: bool,
    cost: f64,
    /// Requests made in a row although a budget above it was spent.
    overdrawn: u32,
    briefs: u32,
    results_owed: u32,
    results_read: u32,
    stopped_by_user: bool,
    /// A landing that was ordered does not wait for a slot.
    ordered_to_land: bool,
    was_closed: bool,
    landings: u32,
    landings_read: u32,
}

struct World {
    seed: u64,
    rng: Rng,
    team: Team,
    now: Millis,
    wake: Option<Millis>,
    seats: BTreeMap<String, Seat>,
    /// Reports that will come, or come again, at any later time.
    echoes: Vec<(String, Report)>,
    /// Nothing more goes wrong, and nobody gives orders.
    calm: bool,
}

fn through_json<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_slice(&serde_json::to_vec(value).unwrap()).unwrap()
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut team = Team { id: ROOT.into(), ..Team::default() };
        team.head.limits = Limits {
            max_workers: rng.u32(1..4),
            max_spawns: rng.u32(2..7),
            max_repairs: rng.u32(0..3),
            max_cost_usd: (rng.u8(..4) == 0).then(|| f64::from(rng.u8(2..10))),
            ..Limits::default()
        };
        Self { seed, rng, team, now: 1, wake: None, seats: BTreeMap::new(), echoes: Vec::new(), calm: false }
    }

    fn one_in(&mut self, times: u32) -> bool {
        !self.calm && self.rng.u32(..times) == 0
    }

    fn seat(&mut self, id: &str) -> &mut Seat {
        self.seats.entry(id.into()).or_default()
    }

    /// One method, and the `advance` that follows every method.
    fn apply<T>(&mut self, method: impl FnOnce(&mut Team, Millis) -> T) -> T {
        let before = self.team.workers.clone();
        let result = method(&mut self.team, self.now);
        self.wake = self.team.advance(self.now);
        for again in 0.. {
            if self.wake.is_none_or(|wake| wake > self.now) {
                break;
            }
            assert!(again < 20, "seed {}: advance spins", self.seed);
            self.wake = self.team.advance(self.now);
        }
        self.check_step(&before);
        result
    }

    fn crash(&mut self) {
        let Team { id, head, workers, letters, monitors } = &self.team;
        let reloaded = Team {
            id: id.clone(),
            head: through_json(head),
            workers: through_json(workers),
            letters: through_json(letters),
            monitors: through_json(monitors),
        };
        assert_eq!(reloaded, self.team, "seed {}", self.seed);
        self.team = reloaded;
        self.apply(Team::recover);
        for worker in self.team.workers.clone() {
            if self.one_in(3) {
                self.kill(&worker.id);
            }
        }
    }

    fn kill(&mut self, id: &str) {
        self.seat(id).busy = false;
        self.apply(|team, now| team.record_process_exit(id, kelpie_agents::team::ProcessExit::new("killed"), now));
    }

    /// The workers for which the daemon has something to do.
    fn driven(&self) -> Vec<String> {
        use Phase::{Checking, Closing, Landing, Running, Stopping};
        let workers = self.team.workers.iter();
        workers
            .filter(|worker| matches!(worker.phase, Running | Checking | Landing | Stopping(_) | Closing { .. }))
            .map(|worker| worker.id.clone())
            .collect()
    }

    fn eventful_step(&mut self) {
        self.now += self.rng.u64(..500);
        if let Some(wake) = self.wake.filter(|wake| *wake <= self.now) {
            self.now = wake;
            self.apply(|_, _| ());
        }
        match self.rng.u8(..60) {
            0 => self.crash(),
            1 => {
                self.now = self.wake.unwrap_or(self.now);
                self.apply(|_, _| ());
            }
            2..6 => self.delegate(ROOT),
            6..12 => self.meddle(),
            12..16 => drop(self.deliver(ROOT)),
            16..22 => self.echo(),
            _ => {
                let driven = self.driven();
                match self.rng.choice(driven) {
                    Some(id) => self.drive(&id),
                    None => self.delegate(ROOT),
                }
            }
        }
    }

    fn come_to_rest(&mut self) {
        self.calm = true;
        for _ in 0..STEPS_TO_REST {
            self.deliver(ROOT);
            let driven = self.driven();
            match (self.rng.choice(driven), self.wake.or(self.team.mail(ROOT, |_| true).due)) {
                (Some(id), _) => self.drive(&id),
                (None, Some(wake)) => {
                    self.now = self.now.max(wake);
                    self.apply(|_, _| ());
                }
                (None, None) => return,
            }
        }
        panic!("seed {}: never came to rest: {:#?}", self.seed, self.team);
    }
}

#[test]
fn every_history_keeps_the_invariants_and_comes_to_rest() {
    let mut states = BTreeSet::new();
    for seed in 0..HISTORIES {
        let mut world = World::new(seed);
        for _ in 0..EVENTFUL_STEPS {
            world.eventful_step();
            states.extend(world.team.workers.iter().map(|worker| worker.state()));
        }
        world.come_to_rest();
        world.check_rest();
    }
    assert_eq!(states.len(), 20, "some state was never reached: {states:?}");
}
