//! Tokens and money.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub cost: f64,
}

impl Usage {
    fn combine(self, other: Self, with: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            input: with(self.input, other.input),
            output: with(self.output, other.output),
            cache_read: with(self.cache_read, other.cache_read),
            cache_write: with(self.cache_write, other.cache_write),
            cost: with(self.cost, other.cost),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, |a, b| a + b)
    }

    /// Running totals only grow, so of two reports the larger is the later.
    pub(crate) fn latest(self, other: Self) -> Self {
        self.combine(other, f64::max)
    }

    /// What is left after `paid`, if that is more than a rounding error.
    pub fn beyond(self, paid: Self) -> Option<Self> {
        let rest = self.combine(paid, |a, b| if a - b > 1e-9 { a - b } else { 0.0 });
        (rest != Self::default()).then_some(rest)
    }
}
