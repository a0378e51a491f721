//! One monitor: it follows a command or a pane, and reports signals, silence and the end.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use actix::{AsyncContext, Context, WrapFuture};
use anyhow::{Context as _, Result};
use kelpie_agents::profile::HerdrSeat;
use kelpie_agents::team::{Monitor, MonitorEnd, MonitorLine, Progress, Team, Watched};
use kelpie_agents::{Millis, text};
use kelpie_monitor::command::{Shell, Step};
use kelpie_monitor::herdr::{Herdr, PaneInfo, Refusal};
use kelpie_monitor::process::{self, Mark};
use kelpie_monitor::sandbox::Purpose;
use tokio::time::{Instant, interval, sleep};

use super::crew::Crew;
use super::herdr::HerdrServer;
use super::supervise::{Child, Handle, actor};
use crate::{explain, now};

/// How often output and progress are recorded, and a pane is read.
const BEAT: Duration = Duration::from_millis(500);
/// How long a monitor outlives the Pi that made it.
const ORPHAN_LIFE: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Watcher {
    crew: Arc<Crew>,
    id: String,
}

actor!(Watcher, begin);

enum Source {
    Command(Box<Shell>),
    /// A terminal, with its last screen.
    Pane {
        server: Arc<HerdrServer>,
        terminal: String,
        screen: String,
    },
}

enum Heard {
    Lines(String),
    End(MonitorEnd),
}

fn failure(cause: impl Into<String>) -> MonitorEnd {
    MonitorEnd { success: false, cause: cause.into() }
}

impl Source {
    async fn pane(crew: &Crew, seat: &HerdrSeat) -> Result<Self> {
        let server = crew.hub.herdr(&seat.socket).await.map_err(anyhow::Error::msg)?;
        let (pane, screen) =
            server.call(async |herdr| Ok((herdr.pane(&seat.pane).await?, herdr.screen(&seat.pane).await?))).await?;
        Ok(Self::Pane { server, terminal: pane.terminal_id, screen })
    }

    async fn next(&mut self) -> Result<Heard> {
        match self {
            Self::Command(shell) => {
                Shell::breathe().await;
                Ok(match shell.next().await? {
                    Step::Printed(lines) => Heard::Lines(lines),
                    Step::Exited(status) => {
                        Heard::End(MonitorEnd { success: status.success(), cause: process::describe(status) })
                    }
                })
            }
            Self::Pane { server, terminal, screen } => loop {
                sleep(BEAT).await;
                match read_screen(server, terminal).await? {
                    None => {
                        return Ok(Heard::End(MonitorEnd {
                            success: true,
                            cause: "ended: its pane has closed".into(),
                        }));
                    }
                    Some(now) if now != *screen => {
                        return Ok(Heard::Lines(new_lines(&std::mem::replace(screen, now), screen)));
                    }
                    Some(_) => {}
                }
            },
        }
    }

    fn output(&self) -> String {
        match self {
            Self::Command(shell) => shell.output(),
            Self::Pane { screen, .. } => text::plain(text::tail(screen.trim_end(), 4000)),
        }
    }
}

/// Nothing once the terminal has closed.
async fn read_screen(server: &HerdrServer, terminal: &str) -> Result<Option<String>> {
    let find = |all: &[PaneInfo]| Some(all.iter().find(|pane| pane.terminal_id == terminal)?.pane_id.clone());
    let mut known = server.panes.borrow().as_deref().and_then(|all| find(all));
    let read = async |herdr: &Herdr| {
        let mut refused = None;
        loop {
            if let Some(pane) = known.take() {
                match herdr.screen(&pane).await {
                    // It may just have moved or closed.
                    Err(error) if error.is::<Refusal>() && refused.as_ref() != Some(&pane) => refused = Some(pane),
                    screen => return screen.map(Some),
                }
            }
            let Some(pane) = find(&herdr.panes().await?) else { return Ok(None) };
            known = Some(pane);
        }
    };
    server.poll(read).await
}

/// The lines that a screen has more of than the one before it.
fn new_lines(before: &str, after: &str) -> String {
    let mut seen: HashMap<&str, i32> = HashMap::new();
    before.lines().for_each(|line| *seen.entry(line).or_default() += 1);
    let mut is_new = |line| {
        let left = seen.entry(line).or_default();
        *left -= 1;
        *left < 0
    };
    after.lines().filter(|line| is_new(line)).flat_map(|line| [line, "\n"]).collect()
}

impl Watcher {
    pub fn start(crew: &Arc<Crew>, id: &str) -> Child {
        let watcher = Self { crew: Arc::clone(crew), id: id.into() };
        let doomed = watcher.clone();
        let give_up =
            move || drop(doomed.report(|team, id, now| team.monitor_ended(id, failure("hit a fault in Kelpie"), now)));
        Handle::default().supervise(move || watcher.clone(), give_up)
    }

    fn begin(&mut self, ctx: &mut Context<Self>) {
        let watcher = self.clone();
        let run = async move {
            let end = watcher.run().await.unwrap_or_else(|error| failure(format!("failed: {}", explain(error))));
            let _ = watcher.report(|team, id, now| team.monitor_ended(id, end, now)).await;
            let id = watcher.id.clone();
            watcher.crew.actor.tell(move |team, _| team.relieve_watcher(&id));
        };
        ctx.spawn(run.into_actor(self));
    }

    fn report(
        &self,
        observe: impl FnOnce(&mut Team, &str, Millis) + Send + 'static,
    ) -> tokio::sync::oneshot::Receiver<()> {
        let id = self.id.clone();
        self.crew.observe(move |team, now| observe(team, &id, now))
    }

    async fn run(&self) -> Result<MonitorEnd> {
        let monitor = Arc::clone(self.crew.team().monitor(&self.id).context("it no longer exists")?);
        let mark = Mark::new("monitor", &format!("{}-{}", self.crew.id, self.id));
        let mut saved = self.crew.saved.subscribe();
        let is_over = |team: &Arc<Team>| team.monitor(&self.id).is_none_or(|monitor| monitor.end.is_some());
        let mut stopped = pin!(async { drop(saved.wait_for(is_over).await) });
        let mut source = tokio::select! {
            biased;
            () = &mut stopped => return Ok(failure("was stopped")),
            source = self.open(&monitor, mark) => match source? {
                Some(source) => source,
                None => return Ok(failure("was cut short when Kelpie's daemon restarted, and was not run again")),
            },
        };
        let _busy = self.crew.lease();
        let end = tokio::select! {
            end = self.follow(&monitor, &mut source) => end,
            end = self.expiry(&monitor) => Ok(end),
            () = stopped => Ok(failure("was stopped")),
        };
        let rest = match &mut source {
            Source::Command(shell) => shell.finish().await,
            Source::Pane { .. } => String::new(),
        };
        let (progress, output) = (self.hear(&rest), source.output());
        self.report(|team, id, _| team.monitor_output(id, output, progress));
        end
    }

    /// Nothing for a command whose output went to a daemon that is gone. A second run could repeat its effects.
    async fn open(&self, monitor: &Monitor, mark: Mark) -> Result<Option<Source>> {
        match &monitor.watched {
            Watched::Pane(seat) => {
                let source = Source::pane(&self.crew, seat).await?;
                let output = source.output();
                self.report(|team, id, _| team.monitor_output(id, output, None));
                Ok(Some(source))
            }
            Watched::Command { .. } if monitor.started => {
                process::sweep(vec![mark]).await;
                Ok(None)
            }
            Watched::Command { command, cwd } => {
                let env = self.crew.wait_for_env().await;
                self.report(|team, id, _| team.monitor_output(id, String::new(), None)).await?;
                let launcher = self.crew.get_launcher(&monitor.owner).await;
                let launcher = launcher.as_ref().map(|launcher| (launcher, Purpose::Worker));
                Ok(Some(Source::Command(Box::new(Shell::start(command, cwd, &env, mark, launcher)?))))
            }
        }
    }

    /// Reports the signals among `lines`, and returns the latest progress.
    fn hear(&self, lines: &str) -> Option<Progress> {
        let (signals, progress) = MonitorLine::scan(lines);
        if !signals.is_empty() && self.crew.team().monitor(&self.id).is_some_and(|it| it.may_signal()) {
            self.report(move |team, id, now| {
                for signal in signals {
                    team.monitor_signalled(id, &format!("signalled: {signal}"), now);
                }
            });
        }
        progress
    }

    async fn follow(&self, monitor: &Monitor, source: &mut Source) -> Result<MonitorEnd> {
        let silence = monitor.silence.map(Duration::from_millis);
        let (mut progress, mut unrecorded, mut is_listening) = (None, false, true);
        let (mut last_heard, mut last_recorded) = (Instant::now(), Instant::now());
        loop {
            let overdue = async { sleep(silence.unwrap_or_default().saturating_sub(last_heard.elapsed())).await };
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(last_recorded + BEAT), if unrecorded => {
                    let (output, progress) = (source.output(), progress.take());
                    self.report(|team, id, _| team.monitor_output(id, output, progress));
                    (unrecorded, last_recorded) = (false, Instant::now());
                }
                heard = source.next() => match heard? {
                    Heard::End(end) => return Ok(end),
                    Heard::Lines(lines) => {
                        progress = self.hear(&lines).or(progress);
                        (unrecorded, is_listening, last_heard) = (true, true, Instant::now());
                    }
                },
                () = overdue, if is_listening && silence.is_some() => {
                    let what = format!("has printed nothing for {}, and is still running", text::duration(monitor.silence.unwrap_or_default()));
                    self.report(move |team, id, now| team.monitor_signalled(id, &what, now));
                    is_listening = false;
                }
            }
        }
    }

    async fn expiry(&self, monitor: &Monitor) -> MonitorEnd {
        let (mut patrol, mut last_seen) = (interval(Duration::from_secs(5)), Instant::now());
        // The monotonic clock stands still while the machine sleeps.
        let (initial_age, start) = (Duration::from_millis(now().saturating_sub(monitor.created)), Instant::now());
        loop {
            patrol.tick().await;
            let minutes = self.crew.team().head.limits.max_minutes;
            if (initial_age + start.elapsed()).as_secs_f64() > minutes * 60.0 {
                return failure(format!("was ended after kelpie.maxMinutes ({minutes})"));
            }
            if self.crew.seat(&monitor.owner).is_some() {
                last_seen = Instant::now();
            } else if last_seen.elapsed() > ORPHAN_LIFE {
                return failure("was ended ten minutes after its session closed");
            }
        }
    }
}
