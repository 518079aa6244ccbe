//! Responses in progress, and the heartbeat that finds out which of their clients have left.
//!
//! A departed client shows only as a failed write, so a quiet response is probed with blank lines,
//! which event streams ignore.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use mcp::sync::{Lock, Outbox};
use mcp::{Cancel, sse};

use super::wire::{Exchange, Responder};
use crate::Outlet;

const PING: &[u8] = b": ping\n\n";
const TICK: Duration = Duration::from_millis(250);
const CALL_PROBE: Duration = Duration::from_millis(500);
const STREAM_PROBE: Duration = Duration::from_secs(2);

pub struct Replies {
    ping: Option<Duration>,
    /// By address.
    open: Mutex<HashMap<usize, Arc<Reply>>>,
}

/// One response: plain JSON if it is quick and alone, and an event stream otherwise.
pub struct Reply {
    /// Fires when the client has left, or the service stops.
    pub ended: Cancel,
    may_stream: bool,
    probe_after: Duration,
    state: Mutex<State>,
}

struct State {
    /// `None` once finished or broken.
    responder: Option<Responder>,
    streaming: bool,
    last_write: Instant,
    last_ping: Instant,
}

impl Replies {
    pub fn new(ping: Option<Duration>) -> Replies {
        Replies { ping, open: Mutex::default() }
    }

    /// Responds to a call. `answer` ends with [`Reply::finish`].
    pub fn call(&self, exchange: Exchange, answer: impl FnOnce(&Arc<Reply>)) {
        let may_stream =
            exchange.header("Accept").is_some_and(|accept| accept.contains(sse::CONTENT_TYPE));
        self.track(exchange, may_stream, CALL_PROBE, answer);
    }

    /// Responds with a stream that is expected to last.
    pub fn stream(&self, exchange: Exchange, answer: impl FnOnce(&Arc<Reply>)) {
        self.track(exchange, true, STREAM_PROBE, answer);
    }

    /// Streams the events in `outbox` until it closes or the client leaves.
    pub fn drain(&self, exchange: Exchange, outbox: &Arc<Outbox>) {
        self.stream(exchange, |reply| {
            let closer = outbox.clone();
            reply.ended.on_cancel(move || closer.close());
            // Some clients show nothing, not even the headers, before the first byte of the body.
            let mut events = outbox
                .take(Some(Instant::now()))
                .map(|events| if events.is_empty() { b"\n".into() } else { events });
            while let Some(bytes) = events {
                reply.write(&mut reply.state.locked(), &bytes);
                events = outbox.take(None);
            }
            reply.finish(200, None);
        });
    }

    fn track(
        &self,
        exchange: Exchange,
        may_stream: bool,
        probe_after: Duration,
        answer: impl FnOnce(&Arc<Reply>),
    ) {
        let now = Instant::now();
        let state = State {
            responder: Some(exchange.into_responder()),
            streaming: false,
            last_write: now,
            last_ping: now,
        };
        let reply = Arc::new(Reply {
            ended: Cancel::default(),
            may_stream,
            probe_after,
            state: Mutex::new(state),
        });
        let address = Arc::as_ptr(&reply).addr();
        self.open.locked().insert(address, reply.clone());
        answer(&reply);
        self.open.locked().remove(&address);
    }

    pub fn tick(&self) -> Duration {
        self.ping.map_or(TICK, |ping| ping.min(TICK))
    }

    /// Writes from a thread of its own: one that a full socket holds up is passed over next time.
    pub fn beat(&self) {
        let ping = self.ping;
        let is_due = |reply: &&Arc<Reply>| {
            reply.state.try_lock().is_ok_and(|state| reply.due(&state, ping).is_some())
        };
        let due: Vec<Arc<Reply>> = self.open.locked().values().filter(is_due).cloned().collect();
        if due.is_empty() {
            return;
        }
        let _ = thread::Builder::new().name("probe".into()).spawn(move || {
            for reply in due {
                if let Ok(mut state) = reply.state.try_lock()
                    && let Some(bytes) = reply.due(&state, ping)
                {
                    if bytes == PING {
                        state.last_ping = Instant::now();
                    }
                    reply.write(&mut state, bytes);
                }
            }
        });
    }

    pub fn end_all(&self) {
        let open: Vec<Arc<Reply>> = self.open.locked().values().cloned().collect();
        open.iter().for_each(|reply| reply.ended.cancel());
    }

    pub fn is_empty(&self) -> bool {
        self.open.locked().is_empty()
    }
}

impl Reply {
    /// `status` counts only if nothing was sent yet.
    pub fn finish(&self, status: u16, json: Option<Vec<u8>>) {
        let mut state = self.state.locked();
        let Some(mut responder) = state.responder.take() else { return };
        // The client may be gone, and then there is nobody to tell.
        let _ = match (state.streaming, json) {
            (false, Some(json)) => responder.send(status, &json),
            (false, None) => responder.send(202, b""),
            (true, Some(json)) => {
                responder.chunk(&sse::frame("message", &json)).and_then(|()| responder.chunk(b""))
            }
            (true, None) => responder.chunk(b""),
        };
    }

    fn due(&self, state: &State, ping: Option<Duration>) -> Option<&'static [u8]> {
        if !self.may_stream || state.responder.is_none() {
            None
        } else if state.streaming && ping.is_some_and(|ping| state.last_ping.elapsed() >= ping) {
            Some(PING)
        } else {
            (state.last_write.elapsed() >= self.probe_after).then_some(b"\n")
        }
    }

    fn write(&self, state: &mut State, bytes: &[u8]) {
        let Some(responder) = &mut state.responder else { return };
        let opened: io::Result<()> = if state.streaming { Ok(()) } else { responder.open_stream() };
        state.streaming = true;
        state.last_write = Instant::now();
        if opened.and_then(|()| responder.chunk(bytes)).is_err() {
            state.responder = None;
            self.ended.cancel();
        }
    }

    /// Sends a message ahead of the response, unless it is too late or the client takes no stream.
    pub fn offer(&self, json: &[u8]) -> bool {
        let mut state = self.state.locked();
        if self.may_stream {
            self.write(&mut state, &sse::frame("message", json));
        }
        self.may_stream && state.responder.is_some()
    }
}

impl Outlet for Reply {
    fn send(&self, json: Vec<u8>) {
        self.offer(&json);
    }
}
