//! Tool calls. A call that must wait gives no result and is sent again, so nothing is held here for it.

use std::sync::Arc;

use actix::Context;
use kelpie_agents::profile::{HerdrSeat, Heritage};
use kelpie_agents::team::{By, Letter, Message, MonitorRequest, Phase, Purpose, Question, Team, Watched, Worker};
use kelpie_agents::tools::{Call, TeamCall, ToolResult};
use kelpie_agents::{Result, books, text};
use kelpie_monitor::files;
use serde_json::json;

use super::{Session, View};
use crate::actors::crew::Lease;
use crate::actors::orders;
use crate::link::Replier;
use crate::protocol::{ToolCall, ToolReply};
use crate::{explain, now};

/// How long a result waits for a worker's receipt: briefly if it is in the middle of a step.
const STEP_PATIENCE: u32 = 1500;
const PATIENCE: u32 = 15_000;

impl Session {
    pub(super) fn call_tool(&mut self, call: ToolCall, reply: Replier, ctx: &mut Context<Self>) {
        self.update_team();
        let answer = |result| ToolReply { result: Some(result), ..ToolReply::default() };
        let mut parsed = Call::read(&call.name, &call.arguments);
        // Without its own `bash`, the session's command is refused below.
        if let Ok(Call::Team(team_call)) = &mut parsed
            && let Some(command) = team_call.get_command_mut().filter(|_| self.view.profile.has_tool("bash"))
        {
            match &call.approved {
                Some(approved) => command.clone_from(approved),
                None => return reply.give(Ok(ToolReply { approve: Some(command.clone()), ..ToolReply::default() })),
            }
        }
        match parsed {
            Err(refusal) => reply.give(Ok(answer(ToolResult::error(refusal)))),
            Ok(Call::List(list)) => {
                let (result, entry) =
                    list.run(&mut self.view.branch, now()).unwrap_or_else(|refusal| (ToolResult::error(refusal), None));
                let mut entries = Vec::from_iter(entry);
                if !entries.is_empty() && call.name.starts_with("Todo") {
                    let View { session, branch, team, .. } = &mut self.view;
                    entries.extend(books::follow_edit(branch, team, session, now()));
                }
                reply.give_with(answer(result), entries);
                self.show();
            }
            Ok(Call::Team(TeamCall::AgentCreate(request))) => self.create(*request, call, reply, ctx),
            Ok(Call::Team(wanted)) => {
                self.is_awaited = true;
                if matches!(wanted, TeamCall::MonitorCreate(_)) {
                    self.share_setup(true);
                }
                let caller = Caller {
                    view: self.view.clone(),
                    heritage: Arc::clone(&self.heritage),
                    crew: self.crew.clone(),
                    call,
                };
                actix::spawn(async move {
                    let result = caller.run(wanted).await.unwrap_or_else(|refusal| Some(ToolResult::error(refusal)));
                    reply.give(Ok(ToolReply { result, ..ToolReply::default() }));
                });
            }
        }
    }
}

pub(super) fn letters_from(team: &Team, worker: &Worker) -> Vec<String> {
    team.letters.iter().filter(|letter| letter.is_from(&worker.id)).map(|letter| letter.id.clone()).collect()
}

struct Caller {
    view: View,
    heritage: Arc<Heritage>,
    crew: Lease,
    call: ToolCall,
}

type Reply = Result<Option<ToolResult>>;

impl Caller {
    async fn run(&self, wanted: TeamCall) -> Reply {
        let find = |agent: &str| self.view.team.find(&self.view.session, agent);
        match wanted {
            TeamCall::AgentSend { agent, message, verify } => {
                self.send(find(&agent)?, self.build_message(message, verify)?).await
            }
            TeamCall::AgentList {} => self.list().await,
            TeamCall::AgentStatus { agent } => Ok(Some(self.status(&self.view.team, find(&agent)?))),
            TeamCall::AgentOutput { agent, lines } => Ok(Some(self.output(find(&agent)?, lines.unwrap_or(50)).await)),
            TeamCall::AgentInterrupt { agent } => {
                let id = &find(&agent)?.id;
                Ok(self.describe_wind_up(&*self.crew.order_stop(id, By::Parent).await?, id))
            }
            TeamCall::AgentClose { agent, discard } => {
                let (worker, discard) = (find(&agent)?, discard == Some(true));
                if discard {
                    if worker.can_edit() {
                        self.view.profile.check_may_edit(&self.heritage, "discard")?;
                    }
                    orders::look_for_merge(&self.crew, worker, &self.heritage.env).await;
                }
                let id = worker.id.clone();
                let team = self.crew.order(move |team, now| team.close(&id, discard, By::Parent, now)).await?;
                Ok(self.describe_wind_up(&team, &worker.id))
            }
            TeamCall::AgentLand { agent, verify } => {
                self.view.profile.check_may_edit(&self.heritage, "AgentLand")?;
                let (worker, order) = (find(&agent)?, self.build_message(String::new(), verify)?);
                let target = orders::land(&self.crew, worker, order, &self.heritage.env).await?;
                Ok(Some(ToolResult::say(format!(
                    "Verifying {} and landing it on {target}. The result will come as a notice.",
                    worker.name
                ))))
            }
            TeamCall::AgentFocus { agent } => self.focus(find(&agent).ok(), &agent).await,
            TeamCall::AgentAsk { question } => self.ask(question).await,
            TeamCall::MonitorCreate(request) => self.watch(request).await,
            TeamCall::MonitorList {} => Ok(Some(ToolResult::say(self.view.team.monitor_list(&self.view.session)))),
            TeamCall::MonitorStop { monitor_id } => self.unwatch(monitor_id).await,
            TeamCall::AgentCreate(_) => Err("AgentCreate is the session's to run.".into()),
        }
    }

    fn build_message(&self, text: String, verify: Option<String>) -> Result<Message> {
        self.view.profile.check_may_verify(verify.as_deref())?;
        Ok(Message { key: self.call.key(), anchor: self.call.anchor.clone(), text, by: By::Parent, verify })
    }

    /// A worker's state. Whatever it had to tell is told here, and so not again as a notice.
    fn status(&self, team: &Team, worker: &Worker) -> ToolResult {
        let letters = team.letters.iter().filter(|letter| letter.is_from(&worker.id));
        let mut parts: Vec<&str> = letters.map(|letter| letter.text.as_str()).collect();
        let report = team.report(worker, now());
        if !parts.contains(&report.as_str()) {
            parts.push(&report);
        }
        ToolResult::new(parts.join("\n\n"), Team::handles(worker)).delivering(letters_from(team, worker))
    }

    async fn output(&self, worker: &Worker, lines: usize) -> ToolResult {
        let all = files::load_transcript(self.crew.hub.paths.session(&self.crew.id, &worker.id)).await;
        let latest: String = all[all.len().saturating_sub(lines)..].iter().map(|line| format!("\n{line}")).collect();
        let status = self.status(&self.view.team, worker);
        ToolResult {
            text: format!("{}\n\nIts latest words and actions:{}", status.text, text::tail(&latest, 40_000)),
            ..status
        }
    }

    async fn send(&self, worker: &Worker, message: Message) -> Reply {
        if worker.can_edit() {
            self.view.profile.check_may_edit(&self.heritage, &format!("A message to {}", worker.name))?;
        }
        if let Some(repo) = &worker.spec.repo {
            orders::check_verify_paths(message.verify.as_deref(), repo, &self.heritage.env).await?;
        }
        let id = worker.id.clone();
        let team = self.crew.order(move |team, now| team.send(&id, message, now)).await?;
        let Some(worker) = team.worker(&worker.id) else { return Ok(None) };
        let is_unread = |letter: &Arc<Letter>| letter.to == worker.id && !letter.is_notice();
        let said = |words: &str| Ok(Some(ToolResult::new(words.replace("{}", &worker.name), Team::handles(worker))));
        // A run that began after the call starts by reading the message.
        let called = now().saturating_sub(self.call.waited.into());
        // The step that waits for an answer ends with it.
        let is_answer = |letter: &Arc<Letter>| is_unread(letter) && matches!(letter.purpose, Purpose::Answer { .. });
        let is_stepping = match self.crew.seat(&worker.id).filter(|_| !team.letters.iter().any(is_answer)) {
            Some(seat) => seat.session.ask(move |it, _| it.is_running() && it.run_began < called).await == Some(true),
            None => false,
        };
        match worker.phase {
            _ if worker.briefed && !team.letters.iter().any(is_unread) => said("The message was delivered to {}."),
            Phase::Running if self.call.waited < if is_stepping { STEP_PATIENCE } else { PATIENCE } => Ok(None),
            Phase::Ended(_) | Phase::Closed(_) => Ok(Some(ToolResult { is_error: true, ..self.status(&team, worker) })),
            _ => said(&format!(
                "The message is queued, and {{}} has not read it yet. It is {}, and reads it before its next step.",
                worker.state()
            )),
        }
    }

    /// Nothing while the worker is still being stopped.
    fn describe_wind_up(&self, team: &Team, worker_id: &str) -> Option<ToolResult> {
        let is_over = |worker: &&Arc<Worker>| {
            !matches!(worker.phase, Phase::Stopping(_) | Phase::Closing { .. }) || self.call.waited > PATIENCE
        };
        team.worker(worker_id).filter(is_over).map(|worker| {
            let status = self.status(team, worker);
            let closed = if worker.is_closed() { format!("Closed {}.\n", worker.name) } else { String::new() };
            ToolResult { text: closed + &status.text, ..status }
        })
    }

    async fn list(&self) -> Reply {
        let team = &self.view.team;
        let mut listing = team.listing(&self.view.session, now());
        if let Some(seat) = self.heritage.env.herdr() {
            let read = async |herdr: &kelpie_monitor::herdr::Herdr| {
                let mut agents = herdr.agents().await?;
                let own = herdr.current(&seat.pane).await.ok();
                agents.retain(|agent| own.as_ref().is_none_or(|own| own.terminal_id != agent.terminal_id));
                Ok(agents)
            };
            let agents = self.crew.hub.herdr(&seat.socket).await?.call(read).await;
            let is_ours = |terminal: &str| {
                let ours = team.descendants(&self.view.session);
                ours.iter().any(|worker| worker.pane.as_ref().is_some_and(|own| own.terminal == terminal))
            };
            match agents {
                Err(error) => listing += &format!("\nHerdr's other agents are unknown: {}", explain(error)),
                Ok(agents) => {
                    listing.extend(agents.into_iter().filter(|agent| !is_ours(&agent.terminal_id)).map(|agent| {
                        let name = text::line(&agent.name.or(agent.label).or(agent.agent).unwrap_or_default());
                        format!(
                            "\nNot ours: {name} in pane {}, {}",
                            agent.pane_id,
                            agent.agent_status.unwrap_or_default()
                        )
                    }))
                }
            }
        }
        let workers: Vec<_> =
            team.children(&self.view.session).rev().take(200).map(|worker| Team::handles(worker)).collect();
        Ok(Some(ToolResult::new(listing, json!({ "workers": workers }))))
    }

    fn herdr(&self, field: &str) -> Result<HerdrSeat> {
        self.heritage
            .env
            .herdr()
            .ok_or_else(|| format!("{field} needs this Pi to run in a Herdr pane, and it does not."))
    }

    /// Any pane may be looked at, even one that is not ours.
    async fn focus(&self, worker: Option<&Arc<Worker>>, handle: &str) -> Reply {
        let pane = match worker {
            Some(worker) => {
                &worker
                    .pane
                    .as_ref()
                    .ok_or_else(|| format!("{} has no pane. AgentOutput shows what it does.", worker.name))?
                    .id
            }
            None if kelpie_agents::works::info::is_pane_id(handle) => handle,
            None => return self.view.team.find(&self.view.session, handle).map(|_| None),
        };
        orders::focus(&self.crew.hub, &self.herdr("AgentFocus")?.socket, pane).await?;
        Ok(Some(ToolResult::say(format!("Pane {pane} is on view."))))
    }

    async fn ask(&self, text: String) -> Reply {
        let (id, key) = (self.view.session.clone(), self.call.key());
        self.view.worker().ok_or("Only a worker has someone to ask. Ask the user in your answer.")?;
        let question = Question { key: key.clone(), text, dialog: None };
        let _ = self.crew.observe(move |team, now| team.ask(&id, question, now)).await;
        let team = self.crew.team();
        Ok(team
            .answer_to(&self.view.session, &key)
            .map(|answer| ToolResult::say(&answer.text).delivering(vec![answer.id.clone()])))
    }

    async fn watch(&self, request: MonitorRequest) -> Reply {
        let View { session, profile, settings, .. } = &self.view;
        settings.limits.as_ref()?;
        let watched = match (&request.command, &request.herdr_pane_id) {
            (Some(_), None) if !profile.has_tool("bash") => {
                return Err("command needs your own bash tool to be active.".into());
            }
            (Some(command), None) => Watched::Command { command: command.clone(), cwd: profile.cwd.clone() },
            (None, Some(pane)) => {
                let seat = HerdrSeat { pane: pane.clone(), ..self.herdr("herdrPaneId")? };
                self.crew
                    .hub
                    .herdr(&seat.socket)
                    .await?
                    .call(async |herdr| herdr.pane(pane).await)
                    .await
                    .map_err(explain)?;
                Watched::Pane(seat)
            }
            _ => return Err("Give exactly one of command and herdrPaneId.".into()),
        };
        let monitor = request.into_monitor(watched, session, &self.call.key(), self.call.anchor.clone());
        let team = self.crew.order(|team, now| team.watch(monitor, now)).await?;
        // A signal counts only if it comes after the first look at the pane, so the result waits for that.
        let is_ready = |monitor: &&Arc<kelpie_agents::team::Monitor>| {
            monitor.started || monitor.end.is_some() || matches!(monitor.watched, Watched::Command { .. })
        };
        Ok(team.monitor_made_by(session, &self.call.key()).filter(is_ready).map(|monitor| {
            let is_awaited = self.view.worker().is_some() || profile.mode.is_one_shot();
            let caveat =
                " Your final answer is held until it does, so end a server with MonitorStop when you are done.";
            ToolResult::new(
                format!(
                    "Started monitor {}. It will wake you; do not poll.{}",
                    monitor.id,
                    if is_awaited { caveat } else { "" }
                ),
                json!({ "monitorId": monitor.id }),
            )
        }))
    }

    async fn unwatch(&self, id: String) -> Reply {
        if let Some(worker) = self.view.team.children(&self.view.session).find(|worker| worker.monitor_id() == id) {
            return Ok(Some(ToolResult::say(format!(
                "That is the monitor of {}, and ends with it: use AgentClose.",
                worker.name
            ))));
        }
        let (owner, done) = (self.view.session.clone(), format!("Stopped monitor {id}."));
        self.crew.order(move |team, _| team.unwatch(&owner, &id)).await?;
        Ok(Some(ToolResult::say(done)))
    }
}
