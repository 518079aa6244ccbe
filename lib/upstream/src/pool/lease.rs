//! Taking a connection for a call, and giving it back.

use std::sync::Arc;
use std::time::Instant;

use mcp::sync::Lock;
use mcp::{Context, Error, Request, method};

use super::Pool;
use super::seats::{Promise, Seat};
use crate::call::too_late;
use crate::connection::Connection;
use crate::greeting::Opening;
use crate::roots::Roots;

/// Past this many connections with parked calls, other calls join them and their questions are refused.
const MAX_SET_ASIDE: usize = 16;

/// The right to use a connection, which keeps it from being stopped or given to other roots.
pub struct Lease {
    hold: Hold,
    connection: Arc<Connection>,
}

struct Hold {
    pool: Arc<Pool>,
    promise: Arc<Promise>,
    client: u64,
    is_parked: bool,
}

impl Pool {
    /// `roots` are the client's, if they are known to matter.
    pub fn lease(
        self: &Arc<Self>,
        roots: Option<&Roots>,
        request: Option<&Request>,
        context: &Context,
    ) -> Result<Lease, Error> {
        self.home.meet(context);
        let hold = self.take_seat(roots, request, context)?;
        let mut kept = hold.promise.peek().clone();
        if kept.is_none() {
            let promise = Arc::downgrade(&hold.promise);
            context.cancel.on_cancel(move || {
                promise.upgrade().iter().for_each(|promise| promise.change(|_| ()))
            });
            let is_over = |kept: &Option<_>| kept.is_some() || context.cancel.is_cancelled();
            kept.clone_from(&hold.promise.wait(context.deadline, is_over));
        }
        match kept {
            _ if context.cancel.is_cancelled() => Err(Error::cancelled()),
            Some(connection) => Ok(Lease { connection: connection?, hold }),
            None => Err(too_late(method::INITIALIZE)),
        }
    }

    fn take_seat(
        self: &Arc<Self>,
        roots: Option<&Roots>,
        request: Option<&Request>,
        context: &Context,
    ) -> Result<Hold, Error> {
        let client = self.home.identity(context);
        let mut state = self.state.locked();
        state.opening = Opening::of(context);
        state.drop_spent();
        // Beside a parked call, which may be abandoned, no question has a clear owner. A session
        // stays with its state all the same; a stateless call may not count on any.
        let is_set_aside = |seat: &Seat| {
            seat.parked > 0
                && self.home.options.shared
                && request.is_some_and(|request| could_be_parked(request, context))
                && state.seats.iter().filter(|seat| seat.parked > 0).count() < MAX_SET_ASIDE
        };
        let matching =
            state.seats.iter().position(|seat| seat.roots.as_ref() == roots && !is_set_aside(seat));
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
        Ok(Hold { pool: self.clone(), promise: seat.promise.clone(), client, is_parked: false })
    }
}

fn could_be_parked(request: &Request, context: &Context) -> bool {
    let declares = |capability| context.client.capabilities.has(capability);
    request.may_need_input()
        && !context.client.answers_live()
        && ["sampling", "elicitation", "roots"].into_iter().any(declares)
}

impl Lease {
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Gives the connection to these roots. If another client is using it, nobody new gets it.
    pub fn claim(&self, roots: &Roots) -> bool {
        let Hold { pool, promise, client, .. } = &self.hold;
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

    pub fn set_parked(&mut self, is_parked: bool) {
        let hold = &mut self.hold;
        let was_parked = std::mem::replace(&mut hold.is_parked, is_parked);
        if let Some(seat) = hold.pool.state.locked().seat(&hold.promise) {
            seat.parked = seat.parked + usize::from(is_parked) - usize::from(was_parked);
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(seat) = self.pool.state.locked().seat(&self.promise) {
            let lease = seat.clients.iter().position(|client| *client == self.client);
            lease.map(|lease| seat.clients.swap_remove(lease));
            seat.parked -= usize::from(self.is_parked);
            seat.last_used = Instant::now();
        }
    }
}
