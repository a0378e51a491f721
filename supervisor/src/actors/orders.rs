//! Orders from the user, whether they come from a screen in Pi or from the command line.

use std::path::Path;
use std::sync::Arc;

use kelpie_agents::delegate::{find_checkout_paths, landing_branch};
use kelpie_agents::profile::Env;
use kelpie_agents::team::{By, Message, Phase, Question, Repo, Worker};
use kelpie_agents::tools::args::MAX_TEXT;
use kelpie_agents::{Result, text};
use kelpie_monitor::files::resolve_path;
use kelpie_monitor::git::{Git, Worktree};
use kelpie_monitor::pi;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Hub;
use super::access::{self, ClientRole};
use super::crew::Crew;
use crate::protocol::{Launch, Order, Request};
use crate::{explain, random_id};

const PLACING_PATIENCE: std::time::Duration = std::time::Duration::from_secs(20);

/// Answers a client that is neither a session nor a host.
pub async fn command(hub: &Hub, request: Request, client_pid: u32) -> Result<Value> {
    let role = access::identify_client(hub, client_pid).await?;
    role.refuse_worker_process()?;
    let find = async |id: &str| {
        let crew = hub.crew(id).await?;
        let worker = crew.team().worker(id).cloned().ok_or("That worker no longer exists.")?;
        Result::Ok((crew, worker))
    };
    match request {
        Request::Order { worker, order, env } => {
            let (crew, worker) = find(&worker).await?;
            let is_dialog = matches!(worker.phase, Phase::Asking(Question { dialog: Some(_), .. }));
            if is_dialog && matches!(order, Order::Send(_)) && role != ClientRole::User {
                return Err(
                    "That worker waits on a dialog, which only the user may answer, and this is a model's shell."
                        .into(),
                );
            }
            give(&crew, &worker, order, &env).await.map(Value::from)
        }
        Request::Launch { worker, pane } => {
            let (crew, _) = find(&worker).await?;
            let worker = placed_in(&crew, &worker, &pane).await.ok_or("That worker is not being started here.")?;
            let (team, env) = (crew.team(), crew.env.borrow().clone());
            let wanted = worker.phase.ending().is_none() && !matches!(worker.phase, Phase::Stopping(_));
            let env = env.filter(|_| wanted).ok_or("That worker is not being started.")?;
            let command = pi::interactive(
                &team.head.pi,
                &env,
                &worker,
                &hub.paths.session(&team.id, &worker.id),
                &hub.paths.bridge(),
            );
            let env = if worker.spec.repo.is_some() { env.without_repository_variables() } else { env };
            let mut env = pi::environment(&team.head.pi, &env).for_background();
            env.set("KELPIE_CREDENTIAL", hub.tokens.issue_token(&worker.id));
            Ok(json!(Launch { command, cwd: worker.folder(), env }))
        }
        Request::Ended { worker, pane, pid, departure } => {
            let (crew, worker) = find(&worker).await?;
            let is_its = worker.process.is_some_and(|own| Some(own.pid) == pid)
                || worker.pane.as_ref().is_some_and(|own| own.id == pane);
            // A launcher speaks only for its own Pi, not for one that has taken the session over since.
            if is_its
                && crew.seat(&worker.id).is_none_or(|seat| kelpie_monitor::process::identify(seat.link.pid).is_none())
            {
                crew.depart(&worker.id, departure);
            }
            Ok(Value::Null)
        }
        Request::StopMonitors { team } => {
            let _ = hub.crew(&team).await?.observe(|team, now| team.stop_monitors(now)).await;
            Ok(Value::Null)
        }
        Request::Retire {} => Ok(hub.retire().await.into()),
        Request::Panic { actor, session } if cfg!(debug_assertions) => {
            panic(&*hub.crew(&session).await?, &actor, session).await
        }
        _ => Err("Only an attached session can ask for that.".into()),
    }
}

/// The worker, once this pane is on record as its own. No Pi may start in a pane that could not be closed.
async fn placed_in(crew: &Crew, id: &str, pane: &str) -> Option<Arc<Worker>> {
    let is_settled = |worker: &Arc<Worker>| worker.pane.is_some() || worker.phase.ending().is_some();
    let mut saved = crew.saved.subscribe();
    let settled = saved.wait_for(|team| team.worker(id).is_none_or(is_settled));
    let worker = tokio::time::timeout(PLACING_PATIENCE, settled).await.ok()?.ok()?.worker(id).cloned()?;
    (worker.pane.as_ref()?.id == pane).then_some(worker)
}

/// Returns what to tell the user.
pub async fn give(crew: &Arc<Crew>, worker: &Worker, order: Order, env: &Env) -> Result<String> {
    let (id, name) = (worker.id.clone(), &worker.name);
    let message = |text| Message { key: random_id(), anchor: None, text, by: By::User, verify: None };
    match order {
        Order::Send(text) => {
            text::within("The message", &text, MAX_TEXT)?;
            if text.trim().is_empty() {
                return Err("The message is empty.".into());
            }
            let message = message(text);
            crew.order(move |team, now| team.send(&id, message, now)).await?;
            crew.lend_env(env);
            Ok(format!("Sent to {name}."))
        }
        Order::Stop if worker.phase.ending().is_some() => Ok(format!("{name} had already ended: {}.", worker.state())),
        Order::Stop => {
            crew.order_stop(&id, By::User).await?;
            let caveat = " The ledger cannot be written, so `kelpie ls` shows its earlier state. Run: kelpie doctor";
            Ok(format!("Stopping {name}.{}", if *crew.is_ledger_failing.borrow() { caveat } else { "" }))
        }
        Order::Resume => {
            crew.lend_env(env);
            Ok(format!("{name} is {}.", worker.state()))
        }
        Order::Land { verify } => {
            let target = land(crew, worker, Message { verify, ..message(String::new()) }, env).await?;
            crew.lend_env(env);
            Ok(format!("Landing {name} on {target}."))
        }
        Order::Close { discard } => {
            if discard {
                look_for_merge(crew, worker, env).await;
            }
            crew.order(move |team, now| team.close(&id, discard, By::User, now)).await?;
            Ok(format!("Closing {name}."))
        }
        Order::Clean => {
            let (answer, answered) = oneshot::channel();
            crew.actor.tell(move |team, _| {
                if let Some(actor) = team.actor_of(&id) {
                    actor.tell(|worker, _| worker.clean(answer));
                }
            });
            answered.await.map_err(|_| "its worker is busy")?.map(|()| format!("Removed the worktree of {name}."))
        }
    }
}

/// Refuses a `verify` that names the checkout's source. An ignored path, such as a tool in `.venv`, is mapped.
pub async fn check_verify_paths(verify: Option<&str>, repo: &Repo, env: &Env) -> Result<()> {
    for path in find_checkout_paths(verify.unwrap_or_default(), repo, env, resolve_path) {
        if !Git::observer(&repo.top, env).ignores(&path).await.map_err(explain)? {
            return Err(format!(
                "verify names {}, which would check your checkout and not the worker's. It runs in the worker's \
                 directory, so use relative paths.",
                path.display()
            ));
        }
    }
    Ok(())
}

/// As it is now, unless it is gone or on no branch.
async fn parents_checkout(then: &Repo, env: &Env) -> Repo {
    let now = Git::observer(&then.top, env).inspect().await.ok().filter(|now| now.branch.is_some());
    now.unwrap_or_else(|| then.clone())
}

/// Starts a landing on the branch that the worker was created to land on, or else on the one that its parent's
/// checkout is on now. Returns that branch.
pub async fn land(crew: &Crew, worker: &Worker, order: Message, env: &Env) -> Result<String> {
    let repo =
        worker.spec.repo.as_ref().ok_or_else(|| format!("{} has no worktree, so nothing to land.", worker.name))?;
    check_verify_paths(order.verify.as_deref(), repo, env).await?;
    let target = match worker.land_on.as_ref().filter(|_| !worker.lands_once) {
        Some(promised) if Git::observer(&repo.common, env).has_branch(promised).await.map_err(explain)? => {
            promised.clone()
        }
        _ => landing_branch(Some(&parents_checkout(repo, env).await))?,
    };
    let (id, onto) = (worker.id.clone(), target.clone());
    crew.order(move |team, now| team.land(&id, onto, order, now)).await?;
    Ok(target)
}

/// Before a discard, which takes back a success unless its work has got to the user some other way.
pub async fn look_for_merge(crew: &Crew, worker: &Worker, env: &Env) {
    let (Some(repo), Some(checkout)) = (&worker.spec.repo, worker.worktree()) else { return };
    let (tree, id) = (Worktree::new(&Git::observer(&repo.common, env), repo, checkout.clone()), worker.id.clone());
    // Any other branch may be one that the worker made.
    let users = [repo.branch.clone(), worker.land_on.clone(), parents_checkout(repo, env).await.branch];
    if tree.holders(&checkout.head).await.unwrap_or_default().into_iter().any(|name| users.contains(&Some(name))) {
        let _ = crew.observe(move |team, _| team.found_merged(&id)).await;
    }
}

pub async fn focus(hub: &Hub, socket: &Path, pane: &str) -> Result<()> {
    hub.herdr(socket).await?.call(async |herdr| herdr.focus(pane).await).await.map_err(explain)
}

async fn panic(crew: &Crew, actor: &str, session: String) -> Result<Value> {
    match actor {
        "team" => crew.actor.tell(|_, _| panic!("on request")),
        "hosts" => crew.hosts.tell(|_, _| panic!("on request")),
        "worker" => crew
            .actor
            .tell(move |team, _| team.actor_of(&session).iter().for_each(|it| it.tell(|_, _| panic!("on request")))),
        "session" => crew.seat(&session).ok_or("It is not attached.")?.session.tell(|_, _| panic!("on request")),
        _ => return Err("There is no such actor.".into()),
    }
    Ok(Value::Null)
}
