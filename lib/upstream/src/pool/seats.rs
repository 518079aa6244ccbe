//! The table of a server's connections, and of how they have fared.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mcp::sync::Monitor;
use mcp::{Client, Description, Error};

use crate::Status;
use crate::connection::Connection;
use crate::greeting::Opening;
use crate::roots::Roots;

/// A connection that is lost younger than this counts towards the backoff.
const HEALTHY_AGE: Duration = Duration::from_secs(10);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct State {
    pub seats: Vec<Seat>,
    pub description: Option<Arc<Description>>,
    pub status: Status,
    /// How the latest client would open a connection.
    pub opening: Opening,
    failures_in_a_row: u32,
    last_failure: Option<Instant>,
}

/// A connection, once it is made.
pub(super) type Promise = Monitor<Option<Result<Arc<Connection>, Error>>>;

pub(super) struct Seat {
    pub promise: Arc<Promise>,
    pub roots: Option<Roots>,
    /// One entry for each lease.
    pub clients: Vec<u64>,
    /// The callers of those leases whose calls are parked for an answer other than roots.
    pub parked: Vec<Arc<Client>>,
    /// Those of `clients` that were here before the roots, and have yet to name theirs.
    pub unheard: Vec<u64>,
    /// The latest stateless client that has named these roots.
    pub stateless_caller: Option<Arc<Client>>,
    pub opened: Instant,
    pub last_used: Instant,
}

impl State {
    pub fn seat(&mut self, promise: &Arc<Promise>) -> Option<&mut Seat> {
        self.seats.iter_mut().find(|seat| Arc::ptr_eq(&seat.promise, promise))
    }

    pub fn drop_spent(&mut self) {
        let is_spent = |seat: &mut Seat| {
            seat.promise.peek().as_ref().is_some_and(|made| {
                !made.as_ref().is_ok_and(|connection| connection.router.is_open())
            })
        };
        for seat in self.seats.extract_if(.., is_spent) {
            let fault = match &*seat.promise.peek() {
                Some(Ok(connection)) => connection
                    .router
                    .cause_of_close()
                    .unwrap_or_else(|| Error::unavailable("the connection was lost")),
                made => made
                    .clone()
                    .and_then(Result::err)
                    .expect("a spent seat has failed or is closed"),
            };
            self.status.fault = Some(fault.message);
            let died_young = seat.opened.elapsed() < HEALTHY_AGE;
            self.failures_in_a_row =
                if died_young { self.failures_in_a_row.saturating_add(1) } else { 0 };
            self.last_failure = Some(Instant::now());
        }
    }

    /// Returns whether there was a seat that nobody holds.
    pub fn drop_least_used(&mut self) -> bool {
        let unused = self.seats.iter().enumerate().filter(|(_, seat)| seat.clients.is_empty());
        let oldest = unused.min_by_key(|(_, seat)| seat.last_used).map(|(index, _)| index);
        oldest.map(|index| self.seats.remove(index)).is_some()
    }

    /// The first restart is immediate.
    pub fn backoff(&self) -> Duration {
        let Some((doublings, since)) = self.failures_in_a_row.checked_sub(2).zip(self.last_failure)
        else {
            return Duration::ZERO;
        };
        FIRST_BACKOFF
            .saturating_mul(2_u32.saturating_pow(doublings))
            .min(MAX_BACKOFF)
            .saturating_sub(since.elapsed())
    }
}

impl Seat {
    pub fn note_caller(&mut self, caller: &Arc<Client>) {
        if !caller.answers_live() && self.roots != Some(Roots::Undeclared) {
            self.stateless_caller = Some(caller.clone());
        }
    }

    pub fn unpark(&mut self, caller: &Client) {
        self.parked.retain(|parked| parked.id != caller.id);
    }

    pub fn connection(&self) -> Option<Arc<Connection>> {
        self.promise.peek().clone()?.ok()
    }
}
