//! Detects a worker that repeats the same few turns, with the same calls and the same results.

/// Repetitions of a cycle at which a worker is stopped.
pub const MAX_REPETITIONS: usize = 6;
const MAX_CYCLE_LENGTH: usize = 6;
const DIGEST_LENGTH: usize = 8;

/// Appends a turn to `history`, and returns the length of the cycle of several turns that this completes, if any.
pub fn record_turn(history: &mut Vec<String>, digest: &str) -> Option<usize> {
    history.push(digest.chars().take(DIGEST_LENGTH).collect());
    history.drain(..history.len().saturating_sub(MAX_CYCLE_LENGTH * MAX_REPETITIONS));
    (2..=MAX_CYCLE_LENGTH).find(|length| {
        let start = history.len().checked_sub(length * MAX_REPETITIONS);
        start.is_some_and(|start| history[start..].iter().zip(&history[start + length..]).all(|(a, b)| a == b))
    })
}
