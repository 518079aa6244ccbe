//! Taking a connection for a call, and giving it back.

use std::sync::Arc;
use std::time::Instant;

use mcp::sync::Lock;
use mcp::{Context, Error, method};

use super::Pool;
use super::seats::Promise;
use crate::call::too_late;
use crate::connection::Connection;
use crate::greeting::Opening;
use crate::roots::Roots;

/// The right to use a connection, which keeps it from being stopped or given to other roots.
pub struct Lease {
    hold: Hold,
    connection: Arc<Connection>,
}

struct Hold {
    pool: Arc<Pool>,
    promise: Arc<Promise>,
    client: u64,
}

/// What a parked call keeps of its lease.
pub struct Reservation {
    promise: Arc<Promise>,
    connection: Arc<Connection>,
    roots: Option<Roots>,
}

impl Pool {
    /// `roots` are the client's, if they are known to matter.
    pub fn lease(
        self: &Arc<Self>,
        roots: Option<&Roots>,
        context: &Context,
    ) -> Result<Lease, Error> {
        self.home.meet(context);
        let hold = self.take_seat(roots, context)?;
        if hold.promise.peek().is_none() {
            let promise = Arc::downgrade(&hold.promise);
            context.cancel.on_cancel(move || {
                promise.upgrade().iter().for_each(|promise| promise.change(|_| ()))
            });
        }
        let kept = hold
            .promise
            .wait(context.deadline, |kept| kept.is_some() || context.cancel.is_cancelled())
            .clone();
        match kept {
            _ if context.cancel.is_cancelled() => Err(Error::cancelled()),
            Some(connection) => Ok(Lease { connection: connection?, hold }),
            None => Err(too_late(method::INITIALIZE)),
        }
    }

    pub fn return_to(
        self: &Arc<Self>,
        reservation: Reservation,
        context: &Context,
    ) -> Result<Lease, Error> {
        let Reservation { promise, connection, roots } = reservation;
        let client = self.home.identity(context);
        if let Some(seat) = self.state.locked().seat(&promise) {
            if seat.roots != roots {
                return Err(Error::unavailable(
                    "the server was given another client's roots while this call waited",
                ));
            }
            seat.clients.push(client);
        }
        Ok(Lease { hold: Hold { pool: self.clone(), promise, client }, connection })
    }

    fn take_seat(
        self: &Arc<Self>,
        roots: Option<&Roots>,
        context: &Context,
    ) -> Result<Hold, Error> {
        let client = self.home.identity(context);
        let mut state = self.state.locked();
        state.opening = Opening::of(context);
        state.drop_spent();
        let matching = state.seats.iter().position(|seat| seat.roots.as_ref() == roots);
        let vacant = || {
            state.seats.iter().position(|seat| {
                seat.roots.is_none() && seat.clients.iter().all(|other| *other == client)
            })
        };
        let index = match matching.or_else(vacant) {
            Some(index) => index,
            None => self.add_seat(&mut state)?,
        };
        let seat = &mut state.seats[index];
        seat.roots = roots.cloned();
        seat.clients.push(client);
        Ok(Hold { pool: self.clone(), promise: seat.promise.clone(), client })
    }
}

impl Lease {
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Gives the connection to these roots. If another client is using it, nobody new gets it.
    pub fn claim(&self, roots: &Roots) -> bool {
        let Hold { pool, promise, client } = &self.hold;
        let mut state = pool.state.locked();
        let has_twin = state.seats.iter().any(|seat| seat.roots.as_ref() == Some(roots));
        let Some(seat) = state.seat(promise) else { return false };
        if seat.roots.is_some() {
            return seat.roots.as_ref() == Some(roots);
        }
        let alone = seat.clients.iter().all(|other| other == client);
        seat.roots = Some(roots.clone());
        if !alone || has_twin {
            state.seats.retain(|seat| !Arc::ptr_eq(&seat.promise, promise));
        }
        alone
    }

    pub fn reserve(self) -> Reservation {
        let Lease { hold, connection } = self;
        let roots =
            hold.pool.state.locked().seat(&hold.promise).and_then(|seat| seat.roots.clone());
        Reservation { promise: hold.promise.clone(), connection, roots }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(seat) = self.pool.state.locked().seat(&self.promise) {
            let lease = seat.clients.iter().position(|client| *client == self.client);
            lease.map(|lease| seat.clients.swap_remove(lease));
            seat.last_used = Instant::now();
        }
    }
}
