//! The workers that `/agents` and `kelpie top` list, in order.

use std::cmp::Reverse;

use kelpie_agents::team::{Team, Worker};
use kelpie_agents::{Millis, text};

use super::item;
use crate::ask::question;
use crate::board::{Board, Detail, KeyNames};
use crate::dock::Urgency;
use crate::frame::Tone;
use crate::paint::Row;
use crate::paint::table::Item;

pub struct Scene<'a> {
    pub now: Millis,
    pub teams: &'a [Team],
    pub scope: Scope<'a>,
    pub keys: &'a KeyNames,
    pub detail: Option<&'a Detail>,
}

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Session(&'a str),
    Everyone { cost_today: f64 },
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub team: &'a Team,
    pub worker: &'a Worker,
    indent: usize,
}

pub fn id<'a>(node: &'a Node) -> &'a str {
    &node.worker.id
}

impl<'a> Scene<'a> {
    pub fn of(board: &Board<'a>) -> Self {
        let (teams, scope) = (std::slice::from_ref(board.team), Scope::Session(board.session));
        Self { now: board.now, teams, scope, keys: board.keys, detail: board.detail }
    }

    pub fn is_grouped(&self) -> bool {
        matches!(self.scope, Scope::Everyone { .. })
    }

    /// One session's workers as they were made; across sessions, the most urgent first.
    pub fn nodes(&self) -> Vec<Node<'a>> {
        if let Scope::Session(session) = self.scope {
            return self.teams.iter().flat_map(|team| below(team, session)).collect();
        }
        let urgency = |nodes: &[Node]| nodes.iter().map(|node| Urgency::lately(node.worker, self.now)).min();
        let group = |team: &'a Team| {
            let nodes = below(team, &team.id);
            let mut families: Vec<_> = nodes.chunk_by(|_, next| next.indent > 0).collect();
            families.sort_by_cached_key(|family| urgency(family));
            families.concat()
        };
        let mut groups: Vec<_> = self.teams.iter().map(group).collect();
        let latest = |nodes: &[Node]| nodes.iter().map(|node| node.worker.created).max();
        groups.sort_by_cached_key(|nodes| (urgency(nodes), Reverse(latest(nodes))));
        groups.concat()
    }

    pub fn next_change(&self) -> Option<Millis> {
        let change = |node: &Node| match node.worker.phase.is_active() {
            true => Some(item::next_tick(self.now)),
            false => Urgency::expiry(node.worker).filter(|at| self.is_grouped() && *at > self.now),
        };
        self.nodes().iter().filter_map(change).min()
    }

    /// The two ends of the top border.
    pub fn title(&self, nodes: &[Node]) -> (Row, Row) {
        let asking = nodes.iter().filter(|node| question(node.worker).is_some()).count();
        let underway = nodes.iter().filter(|node| node.worker.phase.is_underway()).count();
        let (name, cost) = match self.scope {
            Scope::Session(_) => ("Agents", item::cost(nodes.iter().map(|node| node.worker.usage.cost).sum())),
            Scope::Everyone { cost_today } => {
                ("Kelpie", Row::of(format!("today {}", text::money(cost_today)), Tone::Muted))
            }
        };
        let counts = Row::of(format!("{underway}/{} underway", nodes.len()), Tone::Muted);
        (Row::of(name, Tone::Accent).bold().beside(counts).beside(item::needing_you(asking)), cost)
    }
}

fn below<'a>(team: &'a Team, session: &str) -> Vec<Node<'a>> {
    let workers = team.descendants(session);
    let top = workers.first().map_or(0, |worker| worker.depth);
    workers.iter().map(|worker| Node { team, worker, indent: worker.depth.saturating_sub(top) as usize }).collect()
}

impl Node<'_> {
    pub fn item(&self, now: Millis) -> Item {
        let mut item = item::of(self.team, self.worker, now);
        if self.indent > 0 {
            item.lead = Row::default().gap(2 * (self.indent - 1)).put("└ ", Tone::Dim).then(item.lead);
        }
        item
    }

    /// The heading of its session.
    pub fn heading(&self, width: usize) -> Row {
        let folder = text::line(&self.team.head.cwd.to_string_lossy());
        // The end of a path says the most, and so does that of a time-ordered ID.
        let end = text::tail(&folder, width.saturating_sub(24).max(8));
        let folder = if end.len() < folder.len() { format!("…{end}") } else { folder.clone() };
        let session = Row::quoted(text::tail(&self.team.id, 8), Tone::Dim);
        Row::of(folder, Tone::Accent).bold().beside(session).spread(item::cost(self.team.cost()), width)
    }
}
