//! A session in memory, and shorthands for teams.

use std::sync::Arc;

use kelpie_agents::branch::{Branch, Entry, Fact};
use kelpie_agents::delegate::{Parent, Setting};
use kelpie_agents::profile::{Heritage, Profile};
use kelpie_agents::roles::Roles;
use kelpie_agents::team::{Answer, By, Message, Phase, Spec, Stop, Team, Worker};
use kelpie_agents::tools::{Call, TOOLS, TeamCall, ToolResult};
use kelpie_agents::usage::Usage;
use kelpie_agents::{Millis, Result, books, tasks};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

pub const ROOT: &str = "root";

#[derive(Clone)]
pub struct Session {
    pub branch: Branch,
    pub entries: Vec<Entry>,
    pub team: Team,
    pub profile: Profile,
    pub now: Millis,
}

impl Session {
    pub fn new() -> Self {
        let tools = TOOLS.iter().map(|tool| tool.name).chain(["read", "edit", "bash"]);
        let profile = Profile { tools: tools.map(String::from).collect(), ..Profile::default() };
        Self { branch: Branch::default(), entries: Vec::new(), team: Team::default(), profile, now: 0 }
    }

    /// With the work W1, which has this many todos.
    pub fn with_todos(count: usize) -> Self {
        let mut session = Self::new();
        session.ok("WorkCreate", json!({ "workName": "Port", "workInfo": "To ARM" }));
        for _ in 0..count {
            session.ok("TodoCreate", json!({ "workId": "W1", "taskName": "Step", "taskInfo": "owner: self" }));
        }
        session
    }

    /// Every refusal is also checked to have changed nothing.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<ToolResult> {
        let before = (self.branch.clone(), self.team.clone());
        self.now += 1;
        let result = Call::read(tool, &arguments).and_then(|call| self.run(call));
        assert!(result.is_ok() || (&self.branch, &self.team) == (&before.0, &before.1), "{tool} {arguments}");
        result
    }

    fn run(&mut self, call: Call) -> Result<ToolResult> {
        match call {
            Call::List(call) => {
                let (result, entry) = call.run(&mut self.branch, self.now)?;
                self.entries.extend(entry);
                Ok(result)
            }
            Call::Team(TeamCall::AgentCreate(request)) => {
                let models = ["acme/swift", "acme/deep"].map(String::from).to_vec();
                let heritage =
                    Heritage { model: Some(models[0].clone()), models, thinking: "low".into(), ..Heritage::default() };
                let Self { profile, branch, team, .. } = &*self;
                let parent =
                    Parent { session: ROOT, profile, heritage: &heritage, branch, team, roles: &Roles::new([]) };
                let id = format!("w{}", team.workers.len() + 1);
                let setting = Setting {
                    call: id.clone(),
                    id,
                    anchor: None,
                    cwd: "/".into(),
                    at_home: true,
                    repo: None,
                    fork: None,
                };
                let worker = parent.plan(*request, setting)?;
                self.team.create(worker, self.now)?;
                self.reconcile();
                Ok(ToolResult::default())
            }
            Call::Team(_) => Ok(ToolResult::default()),
        }
    }

    #[track_caller]
    pub fn ok(&mut self, tool: &str, arguments: Value) -> ToolResult {
        self.call(tool, arguments).unwrap()
    }

    #[track_caller]
    pub fn refuses(&mut self, tool: &str, arguments: Value, words: &[&str]) {
        says(&self.call(tool, arguments).unwrap_err(), words);
    }

    /// Returns how many entries that took.
    pub fn reconcile(&mut self) -> usize {
        self.team.advance(self.now);
        let entries = books::reconcile(&mut self.branch, &self.team, ROOT, self.now);
        self.entries.extend_from_slice(&entries);
        entries.len()
    }
}

#[track_caller]
pub fn says(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in {text:?}");
    }
}

pub fn event(data: &Value) -> Fact {
    Fact::Works(to_raw_value(data).unwrap())
}

pub fn snapshot(state: &Value) -> Fact {
    Fact::Tasks(to_raw_value(state).unwrap())
}

pub fn replayed(facts: impl IntoIterator<Item = Fact>) -> Branch {
    let mut branch = Branch::default();
    branch.replay(facts.into_iter().collect());
    branch
}

pub fn reopened(entries: &[Entry]) -> Branch {
    replayed(entries.iter().map(|entry| match entry {
        Entry::Custom { custom_type, data } if custom_type == tasks::ENTRY => snapshot(&data["state"]),
        Entry::Custom { data, .. } => event(data),
        Entry::Usage { note, usage, .. } => Fact::Billed { note: note.clone(), usage: *usage },
    }))
}

pub fn task(id: &str, status: &str) -> Value {
    json!({ "id": id, "content": format!("Do {id}"), "status": status })
}

pub fn worker(id: &str, parent: &str, spec: Spec) -> Worker {
    let (id, name, call) = (id.into(), id.into(), id.into());
    Worker { id, name, call, parent: parent.into(), spec: Arc::new(spec), phase: Phase::Held, ..Worker::default() }
}

pub fn answer(stop: Stop) -> Answer {
    Answer { stop, text: "My report".into(), ..Answer::default() }
}

pub fn message(key: &str, by: By) -> Message {
    Message { key: key.into(), anchor: None, text: "yes".into(), by, verify: None }
}

pub fn costing(cost: f64) -> Usage {
    Usage { cost, ..Usage::default() }
}

pub fn read_mail(team: &mut Team, id: &str) {
    let ids: Vec<_> = team.letters.iter().map(|letter| letter.id.clone()).collect();
    team.delivered(id, &ids);
}

/// The worker reads its mail and stops.
pub fn rest(team: &mut Team, id: &str, stop: Stop) {
    read_mail(team, id);
    team.rested(id, answer(stop), 0);
    team.advance(0);
}

pub fn step(team: &Team, id: &str) -> u64 {
    team.worker(id).unwrap().step
}

pub fn wind_up(team: &mut Team, id: &str) {
    team.wound_up(id, step(team, id), 0);
    team.advance(0);
}

/// Those of `arguments` that are parameters of `tool`.
pub fn select_arguments(tool: &str, mut arguments: Value) -> Value {
    let parameters = TOOLS.iter().find(|own| own.name == tool).unwrap().params;
    arguments.as_object_mut().unwrap().retain(|name, _| parameters.iter().any(|parameter| parameter.name == name));
    arguments
}
