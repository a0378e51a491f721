//! Pauses a provider's workers while it is unavailable, and lets one worker at a time find out whether it is back.
//!
//! The daemon shares [`Outages`] between teams: it copies them in before each change, and out after it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::provider_error::TransientError;
use super::{Ending, Outcome, Phase, Purpose, Team, Worker};
use crate::{MINUTE, Millis, text};

const FIRST_BACKOFF: Millis = 2000;
const MAX_BACKOFF: Millis = MINUTE;
/// A longer reset time is probed at this interval, since the user may raise the limit or switch accounts.
const MAX_RESET_DELAY: Millis = 15 * MINUTE;
/// After this time another worker may probe too, in case the first one's team has been unloaded.
const PROBE_TIMEOUT: Millis = 2 * MINUTE;
/// An outage is reported to the parent after this time, and forgotten when nobody has probed it for as long.
const REPORT_DELAY: Millis = 10 * MINUTE;
const MAX_PAUSE: Millis = 24 * 60 * MINUTE;
/// Server errors of one worker that other workers do not get. Then the cause is its own request.
const MAX_ISOLATED_FAILURES: u32 = 5;

const RESUME_PROMPT: &str = "[Kelpie] Your last request failed because the model provider was unavailable. \
Continue your assignment from where you stopped.";

/// By provider name.
pub type Outages = BTreeMap<String, Outage>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outage {
    pub started_at: Millis,
    pub cause: String,
    /// Limits are often per model, so another model's success does not end the outage.
    pub model: String,
    pub is_rate_limit: bool,
    pub failure_count: u32,
    pub retry_at: Millis,
    pub report_at: Millis,
    /// The ID of the worker that may make a request.
    pub probe: Option<String>,
}

/// One worker's failed requests since its last successful one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestFailures {
    pub first_failed_at: Millis,
    pub isolated_count: u32,
}

impl Worker {
    pub fn get_provider(&self) -> &str {
        self.spec.model.split('/').next().unwrap_or_default()
    }
}

/// From half of the exponential backoff to all of it.
fn compute_backoff(failure_count: u32, seed: impl Hash) -> Millis {
    let backoff = (FIRST_BACKOFF << failure_count.saturating_sub(1).min(16)).min(MAX_BACKOFF);
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    backoff / 2 + hasher.finish() % (backoff / 2)
}

impl Team {
    /// Takes the slot of a worker whose run ended with `error`, and queues the prompt with which it continues.
    pub(super) fn pause_worker(&mut self, worker: &Worker, cause: &str, error: TransientError, now: Millis) {
        let (id, provider) = (&worker.id, worker.get_provider());
        let is_new = !self.head.outages.contains_key(provider);
        let mut failures =
            worker.request_failures.clone().unwrap_or(RequestFailures { first_failed_at: now, isolated_count: 0 });
        failures.isolated_count += u32::from(is_new && !error.is_rate_limit);
        if now.saturating_sub(failures.first_failed_at) >= MAX_PAUSE || failures.isolated_count > MAX_ISOLATED_FAILURES
        {
            let duration = text::duration(now.saturating_sub(failures.first_failed_at));
            return self.stop(
                id,
                Ending::new(Outcome::Failed, format!("its requests failed for {duration}: {cause}")),
                now,
            );
        }
        let new_outage = Outage { started_at: now, report_at: now + REPORT_DELAY, ..Outage::default() };
        let outage = self.head.outages.entry(provider.into()).or_insert(new_outage);
        // Requests that were in flight when the outage began say nothing new.
        if is_new || outage.probe.as_ref() == Some(id) {
            outage.failure_count += 1;
            outage.probe = None;
            outage.retry_at = now + compute_backoff(outage.failure_count, (id, now));
            outage.cause = text::gist(cause, 300);
            outage.model.clone_from(&worker.spec.model);
            outage.is_rate_limit = error.is_rate_limit;
        }
        if let Some(delay) = error.reset_delay.filter(|_| outage.probe.is_none()) {
            outage.retry_at = outage.retry_at.max(now + delay.min(MAX_RESET_DELAY) + compute_backoff(1, now) / 2);
        }
        if error.needs_payment || error.reset_delay.is_some_and(|delay| delay >= REPORT_DELAY) {
            outage.report_at = now;
        }
        if let Some(worker) = self.edit(id) {
            worker.request_failures = Some(failures);
            worker.enter(Phase::Queued, now);
        }
        self.instruct(id, RESUME_PROMPT.into(), now);
    }

    /// The provider has just answered a request of this worker's.
    pub(super) fn record_provider_success(&mut self, id: &str) {
        let Some(worker) = self.worker(id).cloned() else { return };
        let is_over = |outage: &Outage| outage.probe.as_deref() == Some(id) || outage.model == worker.spec.model;
        self.head.outages.retain(|provider, outage| provider != worker.get_provider() || !is_over(outage));
        if worker.request_failures.is_some()
            && let Some(worker) = self.edit(id)
        {
            worker.request_failures = None;
        }
    }

    /// The user has spoken to a paused worker, perhaps after fixing the cause.
    pub(super) fn retry_provider(&mut self, worker: &Worker, now: Millis) {
        if let Some(outage) = self.head.outages.get_mut(worker.get_provider()).filter(|it| it.probe.is_none()) {
            outage.retry_at = now;
        }
    }

    fn must_pause(&self, worker: &Worker) -> bool {
        let outage = self.head.outages.get(worker.get_provider());
        worker.phase == Phase::Queued && outage.is_some_and(|outage| outage.probe.as_ref() != Some(&worker.id))
    }

    /// Chooses probes, reports lasting outages and marks the paused workers. Returns when to call it again.
    pub(super) fn review_outages(&mut self, now: Millis) -> Option<Millis> {
        self.head.outages.retain(|_, outage| now < outage.retry_at.saturating_add(REPORT_DELAY));
        self.head.reported_outages.retain(|provider| self.head.outages.contains_key(provider));
        let providers: Vec<String> = self.head.outages.keys().cloned().collect();
        let due_times: Vec<Millis> =
            providers.iter().filter_map(|provider| self.review_outage(provider, now)).collect();
        for index in 0..self.workers.len() {
            let is_paused = self.must_pause(&self.workers[index]);
            if self.workers[index].is_paused != is_paused {
                std::sync::Arc::make_mut(&mut self.workers[index]).is_paused = is_paused;
            }
        }
        due_times.into_iter().min()
    }

    fn review_outage(&mut self, provider: &str, now: Millis) -> Option<Millis> {
        let mut outage = self.head.outages.get(provider)?.clone();
        if outage
            .probe
            .as_ref()
            .and_then(|id| self.worker(id))
            .is_some_and(|it| !it.phase.may_act() && !it.phase.holds_slot())
        {
            (outage.probe, outage.retry_at) = (None, now);
        }
        let queued = self.workers.iter().filter(|it| it.phase == Phase::Queued && it.get_provider() == provider);
        let queued_count = queued.clone().count();
        // New work stays out of it, unless a server error may be particular to the workers that have begun.
        let prefers_started = outage.is_rate_limit || outage.failure_count <= MAX_ISOLATED_FAILURES;
        // Other models go first, since a limit is often that of one model.
        let rank_probe = |worker: &Worker| {
            let has_failed_model = worker.spec.model == outage.model;
            (has_failed_model, has_failed_model && prefers_started && !worker.briefed, worker.since)
        };
        let candidates = queued.filter(|worker| now >= outage.retry_at && self.has_room(worker));
        if let Some(worker) = candidates.min_by_key(|worker| rank_probe(worker)) {
            (outage.probe, outage.retry_at) = (Some(worker.id.clone()), now + PROBE_TIMEOUT);
        }
        if queued_count > 0 && now >= outage.report_at && self.head.reported_outages.insert(provider.into()) {
            let text = format!(
                "The provider {provider} is unavailable, and has paused {}: {}\nKelpie retries for up to a day, and \
                 they continue by themselves. Tell the user; no call is needed.",
                text::count(queued_count, "worker"),
                outage.cause
            );
            self.post(&self.id.clone(), &[], Purpose::Outage, text, now);
        }
        let due_at = [outage.retry_at, outage.report_at].into_iter().filter(|time| *time > now).min();
        self.head.outages.insert(provider.into(), outage);
        due_at.filter(|_| queued_count > 0)
    }

    /// Drops the outages that concern no unfinished worker, which need not be stored with this team.
    pub fn retain_own_outages(&mut self) {
        let is_used =
            |provider: &str| self.workers.iter().any(|it| it.phase.ending().is_none() && it.get_provider() == provider);
        self.head.outages.retain(|provider, _| is_used(provider));
    }

    pub(super) fn describe_pause(&self, worker: &Worker, now: Millis) -> String {
        match self.head.outages.get(worker.get_provider()) {
            Some(Outage { probe: None, retry_at, cause, .. }) => {
                format!("retry in {} · {cause}", text::duration(retry_at.saturating_sub(now)))
            }
            Some(Outage { cause, .. }) => format!("another worker is retrying · {cause}"),
            None => String::new(),
        }
    }
}
