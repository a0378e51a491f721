//! What Herdr's sidebar says about the pane that this session runs in.

use std::sync::Arc;

use actix::{ActorFutureExt, AsyncContext, Context, WrapFuture};
use kelpie_agents::text;
use kelpie_monitor::herdr::PaneNote;

use super::Session;
use crate::actors::herdr::HerdrServer;

pub struct Sidebar {
    server: Arc<HerdrServer>,
    pane: String,
    /// Unknown at first: a daemon that died may have left a note.
    shown: Option<PaneNote>,
}

impl Sidebar {
    fn show(&mut self, note: PaneNote) {
        if self.shown.replace(note.clone()).as_ref() != Some(&note) {
            self.server.annotate(self.pane.clone(), note);
        }
    }
}

impl Drop for Sidebar {
    fn drop(&mut self) {
        self.show(PaneNote::default());
    }
}

impl Session {
    pub(super) fn open_sidebar(&mut self, ctx: &mut Context<Self>) {
        let Some(seat) = self.heritage.env.herdr().filter(|_| !self.hosted) else { return };
        let hub = Arc::clone(&self.crew.hub);
        ctx.spawn(async move { hub.herdr(&seat.socket).await.map(|server| (server, seat.pane)) }.into_actor(self).map(
            |found, session, _| {
                session.sidebar = found.ok().map(|(server, pane)| Sidebar { server, pane, shown: None });
                session.update_sidebar();
            },
        ));
    }

    pub(super) fn update_sidebar(&mut self) {
        let Some(sidebar) = &mut self.sidebar else { return };
        let worker = self.view.worker();
        let going = self.view.team.children(&self.view.session).filter(|worker| worker.phase.is_active()).count();
        let staff = (going > 0).then(|| format!("{} running", text::count(going, "worker")));
        sidebar.show(PaneNote {
            title: worker.map(|worker| format!("{} {}", worker.name, worker.title())),
            progress: worker.and_then(|worker| worker.percent).map(|percent| format!("{percent}%")).or(staff.clone()),
            resting: staff.or(worker.map(|worker| worker.state().into())),
        });
    }
}
