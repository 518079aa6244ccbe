//! The thread that makes a connection and looks after it.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use mcp::Error;
use mcp::sync::Lock;

use super::Pool;
use super::seats::{Promise, Seat, State};
use crate::connection::Connection;
use crate::{Status, Target, greeting, threads};

const MAX_CONNECTIONS: usize = 64;
const TIDY_INTERVAL: Duration = Duration::from_millis(500);

impl Pool {
    pub(super) fn add_seat(self: &Arc<Self>, state: &mut State) -> Result<usize, Error> {
        if state.seats.len() >= MAX_CONNECTIONS && !state.drop_least_used() {
            return Err(Error::unavailable(format!(
                "this server runs {MAX_CONNECTIONS} times already, for as many sets of roots"
            )));
        }
        let (promise, now) = (Arc::<Promise>::default(), Instant::now());
        let (pool, home, kept) = (Arc::downgrade(self), self.home.clone(), promise.clone());
        // To try a remote costs little, so a caller is not kept waiting for that.
        let is_child = matches!(home.target, Target::Child(_));
        let pause = if is_child { state.backoff() } else { Duration::ZERO };
        let opening = state.opening;
        let keeper = move || {
            thread::sleep(pause);
            let made =
                greeting::greet(&home, opening).map(|greeting| Arc::new(Connection::new(greeting)));
            let connection = made.as_ref().map(Arc::downgrade).unwrap_or_default();
            pool.upgrade().inspect(|pool| pool.welcome(&kept, made));
            drop(kept);
            keep(&pool, &connection);
        };
        threads::spawn("keeper", keeper)?;
        state.seats.push(Seat {
            promise,
            roots: None,
            clients: Vec::new(),
            parked: Vec::new(),
            unheard: Vec::new(),
            stateless_caller: None,
            opened: now,
            last_used: now,
        });
        Ok(state.seats.len() - 1)
    }

    fn welcome(&self, promise: &Promise, made: Result<Arc<Connection>, Error>) {
        let uris = self.subscriptions.locked();
        if let Ok(connection) = &made {
            connection.subscribe_to(&uris);
            let mut state = self.state.locked();
            state.description = Some(connection.description.clone());
            state.status = Status { revision: Some(connection.revision), ..Status::default() };
        }
        promise.change(|kept| *kept = Some(made));
    }

    /// Subscribers make no calls, so it is we who reconnect for them. False means not yet.
    fn serve_subscribers(self: &Arc<Self>) -> bool {
        let Ok(uris) = self.subscriptions.try_lock() else { return false };
        let mut state = self.state.locked();
        state.drop_spent();
        uris.is_empty()
            || !state.seats.is_empty()
            || state.backoff().is_zero() && self.add_seat(&mut state).is_ok()
    }

    fn tidy(&self, connection: &Connection) {
        self.parking.expire();
        connection.router.forget_cancelled();
        connection.router.link().iter().for_each(|link| link.release_streams());
        let Ok(uris) = self.subscriptions.try_lock() else { return };
        if connection.must_listen_again() {
            connection.subscribe_to(&uris);
        }
        // Subscribers count as users.
        let idle_timeout = self.home.options.idle_timeout.filter(|_| uris.is_empty());
        let mut state = self.state.locked();
        state.drop_spent();
        state.seats.retain(|seat| {
            !seat.clients.is_empty()
                || idle_timeout.is_none_or(|idle| seat.last_used.elapsed() < idle)
        });
    }
}

/// Looks after a connection while it lasts.
fn keep(pool: &Weak<Pool>, connection: &Weak<Connection>) {
    loop {
        thread::sleep(TIDY_INTERVAL);
        let Some(pool) = pool.upgrade() else { return };
        let lasts = connection.upgrade().inspect(|connection| pool.tidy(connection)).is_some();
        if pool.serve_subscribers() && !lasts {
            return;
        }
    }
}
