//! Tells a provider error that will pass from one that a retry cannot fix.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::Answer;
use crate::{MINUTE, Millis};

const RATE_LIMIT_PHRASES: [&str; 7] =
    ["rate limit", "rate_limit", "usage limit", "usage_limit", "too many requests", "quota", "allowance"];
const BILLING_PHRASES: [&str; 2] = ["insufficient_quota", "balance"];
const RESET_PHRASES: [&str; 5] = ["try again in", "retry in", "retry after", "resets in", "reset in"];

/// What Pi knows about a failed request, besides its message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase", default)]
pub struct RequestFailure {
    pub status: Option<u16>,
    pub retry_after_ms: Option<Millis>,
    /// Pi's own judgement of the message, which covers network errors.
    pub is_retryable: bool,
}

#[derive(Debug, PartialEq)]
pub struct TransientError {
    pub is_rate_limit: bool,
    /// It will not pass until the user pays.
    pub needs_payment: bool,
    /// The provider's own time until the limit resets.
    pub reset_delay: Option<Millis>,
}

pub fn is_disk_full_message(message: &str) -> bool {
    ["No space left on device", "ENOSPC: no space", "Disk quota exceeded", "EDQUOT"]
        .iter()
        .any(|it| message.contains(it))
}

/// The duration at the start of `text`, as in `~12 min`, `1m30.5s` or `2 hours 5 minutes`.
fn parse_duration(text: &str) -> Option<Millis> {
    let (mut rest, mut total) = (text, None);
    loop {
        rest = rest.trim_start_matches([' ', '~']);
        let (number, suffix) =
            rest.split_at(rest.find(|it: char| !it.is_ascii_digit() && it != '.').unwrap_or(rest.len()));
        let suffix = suffix.trim_start();
        let (unit, suffix) = suffix.split_at(suffix.find(|it: char| !it.is_alphabetic()).unwrap_or(suffix.len()));
        let unit_length = match unit {
            "ms" | "milliseconds" => 1,
            "s" | "sec" | "second" | "seconds" => 1000,
            "m" | "min" | "minute" | "minutes" => MINUTE,
            "h" | "hour" | "hours" => 60 * MINUTE,
            "d" | "day" | "days" => 24 * 60 * MINUTE,
            _ => return total,
        };
        let Ok(number) = number.parse::<f64>() else { return total };
        total = Some(((number * unit_length as f64) as Millis).saturating_add(total.unwrap_or(0)));
        rest = suffix;
    }
}

impl Answer {
    /// `None` unless this run ended with an error that a later request may not get.
    pub fn classify_error(&self) -> Option<TransientError> {
        let (original, failure) = (self.error.as_deref()?, self.failure.clone().unwrap_or_default());
        let message = original.to_lowercase();
        let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let leading_status = || message.split(|it: char| !it.is_ascii_digit()).next()?.parse::<u16>().ok();
        let status = failure.status.filter(|status| *status >= 400).or_else(leading_status);
        let is_rate_limit = status == Some(429) || contains_any(&RATE_LIMIT_PHRASES);
        let is_transient = match status {
            Some(408 | 429 | 500..600) => true,
            // Some gateways report a usage limit as Forbidden.
            Some(403) => is_rate_limit,
            Some(400..500) => false,
            _ => is_rate_limit || failure.is_retryable || is_disk_full_message(original),
        };
        let stated_delay = || RESET_PHRASES.iter().find_map(|phrase| parse_duration(message.split_once(phrase)?.1));
        is_transient.then(|| TransientError {
            is_rate_limit,
            needs_payment: contains_any(&BILLING_PHRASES),
            reset_delay: failure.retry_after_ms.or_else(stated_delay),
        })
    }
}
