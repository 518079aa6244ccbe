//! The sessions of handshake-era clients, by their unguessable ids.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use mcp::sync::{Lock, Outbox};
use mcp::{MAX_MESSAGE_BYTES, Server, sse};

use super::{Refusal, refuse};
use crate::session::Session;
use crate::{Eras, Outlet};

const MAX_SESSIONS: usize = 10_000;
/// Long, because many clients never recover from a session that has expired.
const IDLE_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
/// When the table is full, a session that has been idle this long gives up its place.
const CROWDED_IDLE_LIFE: Duration = Duration::from_secs(60);
/// What is kept for a client that has no stream open.
const UNATTENDED_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Sessions(Mutex<Table>);

#[derive(Default)]
struct Table {
    visits: HashMap<String, Arc<Visit>>,
    last_sweep: Option<Instant>,
}

/// A session on one endpoint.
pub struct Visit {
    pub id: String,
    pub session: Session,
    pub feed: Arc<Feed>,
    endpoint: String,
    last_used: Mutex<Instant>,
}

impl Sessions {
    pub fn open(
        &self,
        endpoint: &str,
        server: Arc<dyn Server>,
        eras: Eras,
    ) -> Result<Arc<Visit>, Refusal> {
        if self.0.locked().visits.len() >= MAX_SESSIONS
            && self.sweep(CROWDED_IDLE_LIFE, Duration::from_secs(1)) == 0
        {
            return refuse(503, format!("there are {MAX_SESSIONS} sessions already"));
        }
        let feed = Arc::new(Feed::default());
        let visit = Arc::new(Visit {
            id: mcp::secret::unguessable(),
            session: Session::new(server, eras, feed.clone()),
            feed,
            endpoint: endpoint.to_owned(),
            last_used: Mutex::new(Instant::now()),
        });
        self.0.locked().visits.insert(visit.id.clone(), visit.clone());
        Ok(visit)
    }

    pub fn find(&self, endpoint: &str, id: &str) -> Result<Arc<Visit>, Refusal> {
        let visit =
            self.0.locked().visits.get(id).filter(|visit| visit.endpoint == endpoint).cloned();
        let Some(visit) = visit else {
            return refuse(404, "no such session; send `initialize` again");
        };
        visit.touch();
        Ok(visit)
    }

    pub fn close(&self, visit: &Visit) {
        self.0.locked().visits.remove(&visit.id);
        visit.close();
    }

    pub fn expire(&self) {
        self.sweep(IDLE_LIFE, Duration::from_secs(60));
    }

    /// Closes the sessions idle for `life`, at most once per `interval`, and counts them.
    fn sweep(&self, life: Duration, interval: Duration) -> usize {
        let mut table = self.0.locked();
        if table.last_sweep.is_some_and(|last| last.elapsed() < interval) {
            return 0;
        }
        table.last_sweep = Some(Instant::now());
        let expired: Vec<_> = table.visits.extract_if(|_, visit| visit.is_idle_for(life)).collect();
        let count = expired.len();
        if count > 0 {
            let _ = thread::Builder::new()
                .spawn(move || expired.iter().for_each(|(_, visit)| visit.close()));
        }
        count
    }
}

impl Visit {
    pub fn touch(&self) {
        *self.last_used.locked() = Instant::now();
    }

    fn is_idle_for(&self, life: Duration) -> bool {
        self.last_used.locked().elapsed() >= life
            && !self.feed.0.locked().attended
            && !self.session.is_busy()
    }

    fn close(&self) {
        self.feed.0.locked().outbox.close();
        self.session.close();
    }
}

/// Events for a session's own stream, which may be open or not.
#[derive(Default)]
pub struct Feed(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    outbox: Arc<Outbox>,
    attended: bool,
}

impl Feed {
    /// Hands the events to `stream` for as long as it runs. A newer stream replaces an older one.
    pub fn attend(&self, stream: impl FnOnce(&Arc<Outbox>)) {
        let outbox = {
            let mut queue = self.0.locked();
            if std::mem::replace(&mut queue.attended, true) {
                std::mem::take(&mut queue.outbox).close();
            }
            queue.outbox.clone()
        };
        stream(&outbox);
        let mut queue = self.0.locked();
        if Arc::ptr_eq(&queue.outbox, &outbox) {
            *queue = Queue::default();
        }
    }
}

impl Outlet for Feed {
    fn send(&self, json: Vec<u8>) {
        let event = sse::frame("message", &json);
        let queue = self.0.locked();
        let room = if queue.attended { MAX_MESSAGE_BYTES } else { UNATTENDED_BYTES };
        if !queue.outbox.push(event, room) && queue.attended {
            // Ending the stream tells the client that it has missed something.
            queue.outbox.close();
        }
    }
}

#[cfg(test)]
mod tests {
    use mcp::tools::Tools;

    use super::*;

    fn open(sessions: &Sessions) -> Arc<Visit> {
        sessions.open("a", Tools::default().into_server("a"), Eras::Both).ok().unwrap()
    }

    #[test]
    fn only_a_session_that_is_idle_and_has_no_stream_expires() {
        let sessions = Sessions::default();
        let (idle, attended) = (open(&sessions), open(&sessions));
        assert_eq!(sessions.sweep(IDLE_LIFE, Duration::ZERO), 0);
        attended.feed.attend(|_| assert_eq!(sessions.sweep(Duration::ZERO, Duration::ZERO), 1));
        assert_eq!(sessions.find("a", &idle.id).err().unwrap().status, 404);
        assert!(sessions.find("a", &attended.id).is_ok());
    }

    #[test]
    fn a_full_table_refuses_until_a_session_has_been_idle_for_a_minute() {
        let (sessions, server) = (Sessions::default(), Tools::default().into_server("a"));
        let open = || sessions.open("a", server.clone(), Eras::Both);
        let visits: Vec<_> = (0..MAX_SESSIONS).map(|_| open().ok().unwrap()).collect();
        assert_eq!(open().err().unwrap().status, 503);
        *visits[0].last_used.locked() -= CROWDED_IDLE_LIFE;
        sessions.0.locked().last_sweep = None;
        assert!(open().is_ok());
        assert!(sessions.find("a", &visits[0].id).is_err());
    }

    #[test]
    fn output_that_nobody_takes_is_bounded() {
        let feed = Feed::default();
        let overfill = |outbox: &Outbox, size: usize| {
            (0..100).for_each(|_| feed.send(vec![b'1'; size]));
            outbox.take(None).unwrap().len() / size
        };
        let kept = feed.0.locked().outbox.clone();
        assert_eq!(overfill(&kept, 1000), 17);
        feed.attend(|outbox| {
            assert_eq!(overfill(outbox, 1 << 20), 64);
            assert_eq!(outbox.take(None), None);
        });
    }
}
