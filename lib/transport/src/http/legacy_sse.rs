//! The HTTP transport of 2024-11-05: requests by POST, and every reply on one event stream.

use std::sync::Arc;

use mcp::{Packet, sse};

use super::route::{Plan, acknowledge};
use super::wire::Exchange;
use super::{Front, Refusal, refuse};
use crate::Outlet;

impl Front {
    pub(super) fn open_sse(
        &self,
        exchange: &Exchange,
        name: &str,
        is_shared: bool,
    ) -> Result<Plan<'_>, Refusal> {
        let visit = self.open_session(exchange, name, is_shared)?;
        let base = exchange.path().trim_matches('/').trim_end_matches("sse");
        let endpoint =
            sse::frame("endpoint", format!("/{base}message?sessionId={}", visit.id).as_bytes());
        Ok(Box::new(move |exchange| {
            visit.feed.attend(|outbox| {
                outbox.push(endpoint, 0);
                self.replies.drain(exchange, outbox);
            });
            self.sessions.close(&visit);
        }))
    }

    pub(super) fn post_to_sse(
        &self,
        exchange: &Exchange,
        name: &str,
        packet: Packet,
    ) -> Result<Plan<'_>, Refusal> {
        let Some(id) = exchange.query("sessionId") else {
            return refuse(400, "post to the URL in the stream's `endpoint` event");
        };
        let visit = self.sessions.find(name, &id)?;
        Ok(Box::new(move |exchange| {
            self.counted(|| {
                let work = visit.session.admit(packet);
                acknowledge(exchange, 202);
                let feed: Arc<dyn Outlet> = visit.feed.clone();
                visit
                    .session
                    .run(work, &feed, |reply| reply.into_iter().for_each(|reply| feed.send(reply)));
            });
        }))
    }
}
