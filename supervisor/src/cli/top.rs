//! `kelpie top`: the workers of every session, read from the ledger.

use std::io::{IsTerminal, stdout};
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use crossterm::cursor::Show;
use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::execute;
use kelpie_agents::MINUTE;
use kelpie_agents::team::Team;
use kelpie_monitor::herdr::Herdr;
use kelpie_tui::{Detail, Effect, Key, Overview, Top, Wanted};
use ratatui::DefaultTerminal;
use ratatui::buffer::Buffer;
use tokio::signal::unix::{SignalKind, signal};

use super::{block_on, look, order, own_env};
use crate::ledger::Ledger;
use crate::paths::Paths;
use crate::{detail, explain, now};

const BEAT: Duration = Duration::from_millis(200);
const DETAIL_LIFE: Duration = Duration::from_secs(1);

pub fn run(paths: &Paths) -> Result<()> {
    ensure!(stdout().is_terminal(), "top needs a terminal; `kelpie ls` does not");
    block_on(async {
        let [mut terminate, mut hangup, mut interrupt, mut quit] = [
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
            signal(SignalKind::interrupt())?,
            signal(SignalKind::quit())?,
        ];
        // This also restores the terminal on a panic.
        // Dropping it after a hangup would panic, in an attempt to complain.
        let mut terminal = ManuallyDrop::new(ratatui::try_init()?);
        let _ = execute!(stdout(), EnableBracketedPaste);
        let watched = tokio::select! {
            watched = watch(paths, &mut terminal) => watched,
            _ = terminate.recv() => Ok(()),
            _ = hangup.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            _ = quit.recv() => Ok(()),
        };
        let _ = (execute!(stdout(), DisableBracketedPaste, Show), ratatui::try_restore());
        watched
    })?
}

fn key_of(event: KeyEvent) -> Key {
    Key::Named(match event.code {
        KeyCode::Up => return Key::Up,
        KeyCode::Down => return Key::Down,
        KeyCode::PageUp => return Key::PageUp,
        KeyCode::PageDown => return Key::PageDown,
        KeyCode::Enter => return Key::Confirm,
        KeyCode::Esc => return Key::Cancel,
        KeyCode::BackTab => "shift+tab".into(),
        KeyCode::Backspace => "backspace".into(),
        KeyCode::Char(' ') => "space".into(),
        KeyCode::Char(letter) if event.modifiers.contains(KeyModifiers::CONTROL) => format!("ctrl+{letter}"),
        KeyCode::Char(letter) => letter.into(),
        other => other.to_string().to_lowercase(),
    })
}

enum News {
    Terminal(std::io::Result<Event>),
    Outcome(Result<String>),
}

async fn focus(teams: &[Team], pane: &str) -> Result<String> {
    let mut workers = teams.iter().flat_map(|team| &team.workers);
    let owner = workers.find(|worker| worker.pane.as_ref().is_some_and(|own| own.id == pane));
    let seat = owner.and_then(|worker| worker.spec.herdr.as_ref()).context("that pane is gone")?;
    Herdr::new(&seat.socket).focus(pane).await.map(|()| format!("Pane {pane} is on view."))
}

async fn watch(paths: &Paths, terminal: &mut DefaultTerminal) -> Result<()> {
    let (mut top, env, mut ledger) = (Top::default(), own_env(), Ledger::read(&paths.ledger())?);
    let (mut teams, mut cost_today, mut version) = (Vec::new(), 0.0, None);
    let mut loaded: Option<(Wanted, Detail, Instant)> = None;
    let mut drawn = Buffer::default();
    // Whatever blocks gets a plain thread: the runtime would wait for one of its own before exiting.
    let (tell, mut news) = tokio::sync::mpsc::unbounded_channel();
    let typist = tell.clone();
    std::thread::spawn(move || while typist.send(News::Terminal(event::read())).is_ok() {});
    while !top.is_done() {
        if teams.is_empty() {
            (ledger, version) = (Ledger::read(&paths.ledger())?, None);
        }
        // Time alone changes what counts as today, and as recent.
        let current = Some((ledger.version()?, now() / MINUTE));
        if std::mem::replace(&mut version, current) != current {
            teams = look::current(&ledger)?.into_iter().map(look::as_it_is).collect();
            cost_today = ledger.spent_today()?;
        }
        let wanted = top.wanted(&Overview { now: now(), teams: &teams, cost_today, detail: None });
        let is_fresh =
            |wanted: &Wanted| loaded.as_ref().is_some_and(|(have, _, at)| have == wanted && at.elapsed() < DETAIL_LIFE);
        if let Some(wanted) = wanted.filter(|wanted| !is_fresh(wanted))
            && let Some(team) = teams.iter().find(|team| team.worker(&wanted.worker).is_some())
        {
            loaded = Some((wanted.clone(), detail::load(paths, team, &wanted, &env).await, Instant::now()));
        }
        let detail = loaded.as_ref().map(|(_, detail, _)| detail);
        let overview = Overview { now: now(), teams: &teams, cost_today, detail };
        let mut picture = Buffer::empty(terminal.size()?.into());
        top.draw(&overview, picture.area, &mut picture);
        if picture != drawn {
            drawn = terminal.draw(|frame| top.draw(&overview, frame.area(), frame.buffer_mut()))?.buffer.clone();
        }
        let event = match tokio::time::timeout(BEAT, news.recv()).await {
            Ok(Some(News::Terminal(event))) => event?,
            Ok(Some(News::Outcome(outcome))) => {
                top.report(outcome.map_err(explain));
                continue;
            }
            _ => continue,
        };
        match event {
            Event::Key(key) if key_of(key) == Key::Named("ctrl+c".into()) => break,
            Event::Key(key) => match top.key(&key_of(key), &overview) {
                Some(Effect::Order { worker, order }) => {
                    let (paths, tell) = (paths.clone(), tell.clone());
                    let give = move || order::give(&paths, &worker, order.into());
                    std::thread::spawn(move || drop(tell.send(News::Outcome(give()))));
                }
                Some(Effect::FocusPane(pane)) => top.report(focus(&teams, &pane).await.map_err(explain)),
                _ => {}
            },
            Event::Paste(text) => top.paste(&text),
            _ => {}
        }
    }
    Ok(())
}
