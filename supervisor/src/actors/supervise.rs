//! Addresses that survive a restart, and the restart policy. actix's own `Supervisor` does not catch panics.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::locked;

const MAX_RESTARTS: usize = 5;
const WINDOW: Duration = Duration::from_secs(60);

type Method<A> = Box<dyn FnOnce(&mut A, &mut Context<A>) + Send>;

/// The one message that every actor takes: a call of one of its methods.
pub struct Call<A: Actor<Context = Context<A>>>(pub Method<A>);

impl<A: Actor<Context = Context<A>>> Message for Call<A> {
    type Result = ();
}

pub trait Callable: Actor<Context = Context<Self>> + Handler<Call<Self>> {}

/// Makes a type an actor, optionally naming a method to run when it starts.
macro_rules! actor {
    ($actor:ty $(, $started:ident)?) => {
        impl actix::Actor for $actor {
            type Context = actix::Context<Self>;
            $(fn started(&mut self, ctx: &mut Self::Context) {
                self.$started(ctx);
            })?
        }

        impl actix::Handler<$crate::actors::supervise::Call<Self>> for $actor {
            type Result = ();
            fn handle(&mut self, call: $crate::actors::supervise::Call<Self>, ctx: &mut Self::Context) {
                call.0(self, ctx);
            }
        }

        impl $crate::actors::supervise::Callable for $actor {}
    };
}
pub(crate) use actor;

/// Reaches whichever incarnation of an actor is current.
pub struct Handle<A: Callable>(Arc<Mutex<Option<Addr<A>>>>);

impl<A: Callable> Clone for Handle<A> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<A: Callable> Default for Handle<A> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

/// The actor lives until this is dropped.
pub struct Child(#[expect(dead_code, reason = "held for its drop")] DropGuard);

impl<A: Callable> Handle<A> {
    pub fn tell(&self, method: impl FnOnce(&mut A, &mut Context<A>) + Send + 'static) {
        if let Some(address) = &*locked(&self.0) {
            address.do_send(Call(Box::new(method)));
        }
    }

    /// Nothing if the actor died first.
    pub async fn ask<R: Send + 'static>(
        &self,
        method: impl FnOnce(&mut A, &mut Context<A>) -> R + Send + 'static,
    ) -> Option<R> {
        let (answer, answered) = oneshot::channel();
        self.tell(|actor, ctx| drop(answer.send(method(actor, ctx))));
        answered.await.ok()
    }

    /// Runs an actor, and after each panic asks `rebuild` for the next. `give_up` is the escalation.
    fn run(
        &self,
        first: A,
        mut rebuild: impl FnMut() -> Option<A> + 'static,
        give_up: impl FnOnce() + 'static,
    ) -> Child {
        let (handle, stop) = (self.clone(), CancellationToken::new());
        let child = Child(stop.clone().drop_guard());
        let incarnate = move |actor: A| {
            let ctx = Context::new();
            *locked(&handle.0) = Some(ctx.address());
            actix::spawn(stop.clone().run_until_cancelled_owned(ctx.into_future(actor)))
        };
        let mut life = incarnate(first);
        actix::spawn(async move {
            while life.await.is_err_and(|end| end.is_panic()) {
                let Some(actor) = rebuild() else {
                    tracing::error!("gave up on {}", std::any::type_name::<A>());
                    return give_up();
                };
                tracing::warn!("rebuilding {}", std::any::type_name::<A>());
                life = incarnate(actor);
            }
        });
        child
    }

    /// Rebuilds the actor after a panic, within a budget.
    pub fn supervise(&self, mut build: impl FnMut() -> A + 'static, give_up: impl FnOnce() + 'static) -> Child {
        let (first, mut restarts) = (build(), VecDeque::new());
        let rebuild = move || {
            restarts.retain(|at: &Instant| at.elapsed() < WINDOW);
            restarts.push_back(Instant::now());
            (restarts.len() <= MAX_RESTARTS).then(&mut build)
        };
        self.run(first, rebuild, give_up)
    }

    /// For an actor whose state lives elsewhere, and which `escalate` has rebuilt from there.
    pub fn start(&self, actor: A, escalate: impl FnOnce() + 'static) -> Child {
        self.run(actor, || None, escalate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Counter(u32);
    actor!(Counter);

    #[test]
    fn a_panicking_actor_is_rebuilt_until_its_budget_is_spent() {
        actix::System::new().block_on(async {
            let (handle, mut builds) = (Handle::<Counter>::default(), 0);
            let (gave_up, given_up) = oneshot::channel();
            let build = move || {
                builds += 1;
                Counter(builds)
            };
            let _child = handle.supervise(build, || gave_up.send(()).unwrap());
            for life in 1..=MAX_RESTARTS as u32 + 1 {
                while handle.ask(|counter, _| counter.0).await != Some(life) {
                    tokio::task::yield_now().await;
                }
                handle.tell(|_, _| panic!("on purpose"));
            }
            given_up.await.unwrap();
            assert_eq!(handle.ask(|counter, _| counter.0).await, None);
        });
    }
}
