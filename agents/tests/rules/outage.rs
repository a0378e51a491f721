//! Provider errors: which ones pause workers, and how those continue.

use kelpie_agents::team::{Answer, Purpose, RequestFailure, Spec, Stop, Team};
use kelpie_agents::{MINUTE, Millis};

use crate::support::{ROOT, read_mail, says, wind_up, worker};

/// Workers `w0` and `w1` run, `w2` is queued, and `other` waits for a slot with another provider.
fn create_team() -> Team {
    let mut team = Team::default();
    team.head.limits.max_workers = 2;
    for (id, model) in [("w0", "acme/m"), ("w1", "acme/m"), ("w2", "acme/m"), ("other", "local/m")] {
        team.create(worker(id, ROOT, Spec { model: model.into(), ..Spec::default() }), 0).unwrap();
        team.advance(0);
    }
    team
}

fn build_error(status: Option<u16>, message: &str) -> Answer {
    let failure = RequestFailure { status, retry_after_ms: None, is_retryable: message.contains("fetch failed") };
    Answer { stop: Stop::Error, error: Some(message.into()), failure: Some(failure), ..Answer::default() }
}

/// Returns when the team has to be advanced again.
fn fail_request(team: &mut Team, id: &str, answer: Answer, now: Millis) -> Option<Millis> {
    read_mail(team, id);
    team.rested(id, answer, now);
    team.advance(now)
}

fn list_states(team: &Team) -> Vec<&'static str> {
    team.workers.iter().map(|worker| worker.state()).collect()
}

#[test]
fn only_a_transient_error_pauses_a_worker() {
    for (status, message, expected) in [
        (Some(429), "slow down", "paused"),
        (Some(503), "overloaded", "paused"),
        (None, "fetch failed", "paused"),
        (None, "You have hit your usage limit. Try again in ~12 min.", "paused"),
        (Some(401), "invalid key", "failed"),
        (Some(400), "the rate limit parameter is invalid", "failed"),
    ] {
        let mut team = create_team();
        fail_request(&mut team, "w0", build_error(status, message), 0);
        wind_up(&mut team, "w0");
        assert_eq!(list_states(&team)[0], expected, "{message}");
    }
}

#[test]
fn one_worker_probes_after_a_backoff_and_its_success_releases_the_others() {
    let mut team = create_team();
    fail_request(&mut team, "w0", build_error(Some(429), "slow down"), 0);
    let retry_at = fail_request(&mut team, "w1", build_error(Some(429), "slow down"), 0).unwrap();
    assert_eq!(list_states(&team), ["paused", "paused", "paused", "working"]);
    says(&team.detail(&team.workers[0], 0), &["retry in", "slow down"]);
    assert!((1000..=2000).contains(&retry_at), "{retry_at}");

    team.advance(retry_at);
    assert_eq!(list_states(&team), ["working", "paused", "paused", "working"]);
    let next_retry_at = fail_request(&mut team, "w0", build_error(Some(429), "slow down"), retry_at).unwrap();
    assert!((2000..=4000).contains(&(next_retry_at - retry_at)), "{next_retry_at}");

    team.advance(next_retry_at);
    let probe = team.head.outages["acme"].probe.clone().unwrap();
    team.acting(&probe, "read", "read a.txt".into());
    team.advance(next_retry_at);
    assert!(!list_states(&team).contains(&"paused"));
    assert!(team.letters.iter().all(|letter| letter.to != ROOT));
}

#[test]
fn a_reset_time_is_awaited_and_a_long_pause_is_reported_once() {
    let mut team = create_team();
    fail_request(&mut team, "w1", build_error(Some(429), "slow down"), 0);
    let retry_at = fail_request(&mut team, "w0", build_error(None, "Usage limit reached. Try again in 12 min."), 0);
    assert!(retry_at.unwrap() >= 12 * MINUTE);
    team.advance(11 * MINUTE);
    assert_eq!(list_states(&team)[..3], ["paused"; 3]);
    assert_eq!(team.letters.iter().filter(|letter| letter.purpose == Purpose::Outage).count(), 1);
    says(&team.list_required_actions().concat(), &["acme has paused its workers"]);
}

#[test]
fn a_worker_with_another_model_of_the_provider_probes_first() {
    let mut team = create_team();
    team.create(worker("small", ROOT, Spec { model: "acme/small".into(), ..Spec::default() }), 0).unwrap();
    fail_request(&mut team, "w0", build_error(Some(429), "slow down"), 0);
    let retry_at = fail_request(&mut team, "w1", build_error(Some(429), "slow down"), 0).unwrap();
    team.advance(retry_at);
    assert_eq!(list_states(&team), ["paused", "paused", "paused", "working", "working"]);
}
