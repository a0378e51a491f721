//! The reading half of a connection. It handles one request at a time, which is the back-pressure.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kelpie_agents::Result;
use kelpie_agents::branch::Branch;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use crate::actors::{Hub, Lease, orders, session};
use crate::extension::PROTOCOL;
use crate::link::{Link, Replier};
use crate::protocol::{Envelope, MAX_LINE, Request};

/// How long a client may take to say hello, and then to say anything until it has taken a part.
const PATIENCE: Duration = Duration::from_secs(5);
const SILENT: &str = "no request came in time";

struct Connection {
    lines: FramedRead<OwnedReadHalf, LinesCodec>,
    link: Link,
    hub: Arc<Hub>,
}

pub async fn serve(stream: UnixStream, hub: Arc<Hub>) {
    let Some(peer) = stream.peer_cred().ok().filter(|peer| peer.uid() == nix::unistd::getuid().as_raw()) else {
        return tracing::warn!("refused a connection from another user");
    };
    let (reader, writer) = stream.into_split();
    let link = Link::open(writer, peer.pid().unwrap_or_default() as u32);
    let lines = FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_LINE));
    let mut connection = Connection { lines, link, hub };
    if let Err(reason) = connection.converse().await {
        // A spare session connects ahead of time, and is silent while the model writes its call.
        if reason != SILENT {
            tracing::warn!(pid = connection.link.pid, "dropped a client: {reason}");
        }
        connection.link.replier(None).give(Err::<(), _>(reason));
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.link.close();
    }
}

impl Connection {
    async fn next(&mut self) -> Result<Option<(Request, Replier)>> {
        let read = async {
            self.link.drained().await;
            self.lines.next().await
        };
        let line = tokio::select! {
            biased;
            () = self.link.closed() => None,
            line = read => line,
        };
        match line {
            Some(Ok(line)) => {
                // The parser's own message may quote the line, which may hold an environment.
                let fault =
                    |error: serde_json::Error| format!("that line is not a request (column {})", error.column());
                let Envelope { id, request } = serde_json::from_str(&line).map_err(fault)?;
                Ok(Some((request, self.link.replier(id))))
            }
            Some(Err(LinesCodecError::MaxLineLengthExceeded)) => {
                Err(format!("a line may hold at most {MAX_LINE} bytes"))
            }
            Some(Err(LinesCodecError::Io(_))) | None => Ok(None),
        }
    }

    async fn next_soon(&mut self) -> Result<Option<(Request, Replier)>> {
        tokio::time::timeout(PATIENCE, self.next()).await.map_err(|_| SILENT)?
    }

    async fn converse(&mut self) -> Result<()> {
        let Some((Request::Hello { protocol }, reply)) = self.next_soon().await? else { return Ok(()) };
        let _visit = self.hub.visit();
        if !self.hub.admit(protocol == *PROTOCOL).await? {
            return Ok(());
        }
        reply.give(Ok(()));
        let mut branch = Branch::default();
        while let Some((request, reply)) = self.next_soon().await? {
            match request {
                Request::Facts(facts) => branch.replay(facts),
                Request::Attach(attach) => {
                    let Some(seat) = session::attach(&self.hub, &self.link, *attach, branch, reply).await? else {
                        break;
                    };
                    while let Some((request, reply)) = self.next().await? {
                        seat.session.ask(|session, ctx| session.handle(request, reply, ctx)).await;
                    }
                    break;
                }
                Request::Host { id, token, env, workers } => {
                    if self.hub.tokens.verify_token(Some(&token)) != Some(&id) {
                        return Err(format!("the token is not that of the host {id}"));
                    }
                    let crew = self.hub.crew(crate::actors::hosts::team_of(&id)).await?;
                    crew.lend_env(&env);
                    let (link, adopted) = (self.link.clone(), id.clone());
                    crew.hosts.tell(move |hosts, ctx| hosts.connected(adopted, link, workers, ctx));
                    reply.give(Ok(()));
                    return self.host(crew, id).await;
                }
                request => reply.give(orders::command(&self.hub, request, self.link.pid).await),
            }
        }
        Ok(())
    }

    /// A host does not keep its team loaded: it is the team that keeps its hosts.
    async fn host(&mut self, lease: Lease, id: String) -> Result<()> {
        let crew = lease.release();
        while let Some((request, reply)) = self.next().await? {
            reply.give(crate::actors::hosts::serve(&crew, &id, request).await);
        }
        Ok(())
    }
}
