//! Choosing a worker's model. A name that fits no model is refused, never replaced.

use crate::{Result, text};

pub const THINKING: [&str; 7] = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

/// Splits Pi's `model:level` form.
pub fn split_thinking(model: &str) -> (&str, Option<&str>) {
    let split = model.rsplit_once(':').filter(|(_, level)| THINKING.contains(level));
    split.map_or((model, None), |(model, level)| (model, Some(level)))
}

fn parts(model: &str) -> (&str, &str) {
    model.split_once('/').unwrap_or(("", model))
}

pub struct Catalog<'a> {
    /// Each as `provider/id`.
    pub models: &'a [String],
    pub current: Option<&'a str>,
}

impl Catalog<'_> {
    pub fn choose(&self, provider: Option<&str>, model: Option<&str>) -> Result<String> {
        let offered = |name: &str| provider.is_none_or(|provider| parts(name).0.eq_ignore_ascii_case(provider));
        let Some(wanted) = model else {
            let current = self.current.filter(|current| offered(current)).map(String::from);
            return current.ok_or_else(|| self.refusal("model is needed", provider.unwrap_or_default()));
        };
        let by_full_name = self.models.iter().find(|name| offered(name) && name.eq_ignore_ascii_case(wanted));
        if let Some(name) = by_full_name {
            return Ok(name.clone());
        }
        let full = provider.map_or(wanted.into(), |provider| format!("{provider}/{wanted}"));
        self.single(&full, |name| offered(name) && parts(name).1.eq_ignore_ascii_case(wanted))
    }

    /// Role files name models by a fragment, such as `haiku`, which counts if only one model has it.
    pub fn choose_for_role(&self, wanted: &str) -> Result<String> {
        let fragment = wanted.to_lowercase();
        self.choose(None, Some(wanted)).or_else(|_| self.single(wanted, |name| name.to_lowercase().contains(&fragment)))
    }

    /// The one model that fits, preferring the provider in use.
    fn single(&self, wanted: &str, fits: impl Fn(&str) -> bool) -> Result<String> {
        let all: Vec<&String> = self.models.iter().filter(|name| fits(name)).collect();
        let home = self.current.map(|current| parts(current).0);
        let at_home: Vec<&String> = all.iter().copied().filter(|name| Some(parts(name).0) == home).collect();
        match (all.as_slice(), at_home.as_slice()) {
            ([one], _) | (_, [one]) => Ok((*one).clone()),
            ([], _) => Err(self.refusal(&format!("model \"{}\" is not available", text::gist(wanted, 80)), wanted)),
            (several, _) => Err(format!("model \"{wanted}\" could be {}. Name one in full.", text::listing(several))),
        }
    }

    fn refusal(&self, cause: &str, wanted: &str) -> String {
        let wanted = text::cut(&wanted.to_lowercase(), 80);
        let likeness = |name: &str| strsim::sorensen_dice(&wanted, &name.to_lowercase());
        let mut near: Vec<(f64, &String)> = self.models.iter().map(|name| (likeness(name), name)).collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0));
        let near = text::listing(near.iter().take(5).map(|(_, name)| name));
        format!("{cause}. The nearest: {near}. Leave out model and provider to use your own.")
    }
}
