//! Taking a connection for a call, and giving it back.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use mcp::sync::Lock;
use mcp::{Client, Context, Error, Request, method};

use super::Pool;
use super::seats::{Promise, Seat, State};
use crate::call::too_late;
use crate::connection::Connection;
use crate::greeting::Opening;
use crate::home::may_be_one;
use crate::roots::Roots;

/// Past this many connections with parked calls, other calls join them and their questions are refused.
const MAX_SET_ASIDE: usize = 16;
/// How long the other clients on a connection have to name the same roots, or to leave it.
const TIME_TO_AGREE: Duration = Duration::from_secs(3);

/// The right to use a connection, which keeps it from being stopped or given to other roots.
pub struct Lease {
    hold: Hold,
    connection: Arc<Connection>,
}

struct Hold {
    pool: Arc<Pool>,
    promise: Arc<Promise>,
    client: u64,
    caller: Arc<Client>,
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
        // Beside another client's parked call, which may be abandoned, no question has a clear
        // owner. A session stays with its state all the same.
        let is_set_aside = |seat: &Seat| {
            seat.parked.iter().any(|parked| !may_be_one(parked, &context.client))
                && self.home.options.shared
                && request.is_some_and(|request| could_be_parked(request, context))
                && state.seats.iter().filter(|seat| !seat.parked.is_empty()).count() < MAX_SET_ASIDE
        };
        let suits = |seat: &Seat| seat.roots.as_ref() == roots && !is_set_aside(seat);
        let matching = (request.filter(|_| roots.is_none()))
            .and_then(|request| state.seat_for_listing(request, context))
            .or_else(|| state.seats.iter().position(suits));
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
        if roots.is_some() {
            seat.roots = roots.cloned();
            seat.note_caller(&context.client);
        }
        seat.clients.push(client);
        let (promise, caller) = (seat.promise.clone(), context.client.clone());
        Ok(Hold { pool: self.clone(), promise, client, caller, is_parked: false })
    }
}

fn could_be_parked(request: &Request, context: &Context) -> bool {
    let declares = |capability| context.client.capabilities.has(capability);
    request.may_need_input()
        && !context.client.answers_live()
        && ["sampling", "elicitation", "roots"].into_iter().any(declares)
}

impl State {
    /// A stateless client cannot be asked for its roots in a listing, and yet its calls may have
    /// changed what their child offers. Resources are left out: they tell of the roots themselves.
    fn seat_for_listing(&self, request: &Request, context: &Context) -> Option<usize> {
        if !matches!(&*request.method, method::LIST_TOOLS | method::LIST_PROMPTS) {
            return None;
        }
        let mut seats = self.seats.iter().enumerate().filter(|(_, seat)| {
            seat.stateless_caller.as_ref().is_some_and(|caller| may_be_one(caller, &context.client))
        });
        seats.next().filter(|_| seats.next().is_none()).map(|(index, _)| index)
    }
}

impl Lease {
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Gives the connection to these roots, if all who are using it have them. If not, nobody new
    /// gets it.
    pub fn claim(&self, roots: &Roots) -> bool {
        let Hold { pool, promise, client, caller, .. } = &self.hold;
        let deadline = Instant::now() + TIME_TO_AGREE;
        loop {
            let mut state = pool.state.locked();
            let has_twin = (state.seats.iter()).any(|seat| {
                seat.roots.as_ref() == Some(roots) && !Arc::ptr_eq(&seat.promise, promise)
            });
            let Some(seat) = state.seat(promise) else { return false };
            if seat.roots.is_none() {
                seat.roots = Some(roots.clone());
                seat.unheard = seat.clients.clone();
            }
            seat.note_caller(caller);
            // A call of this client's own that waits for a person cannot be asked in time.
            let is_own = |id| seat.parked.iter().any(|it| it.id == id && may_be_one(it, caller));
            seat.unheard.retain(|id| id != client && seat.clients.contains(id) && !is_own(*id));
            let fits = seat.roots.as_ref() == Some(roots);
            let agreed = fits && seat.unheard.is_empty();
            if agreed || !fits || Instant::now() >= deadline {
                if !agreed || has_twin {
                    state.seats.retain(|seat| !Arc::ptr_eq(&seat.promise, promise));
                }
                return agreed;
            }
            drop(state);
            thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn set_parked(&mut self, is_parked: bool) {
        let hold = &mut self.hold;
        if std::mem::replace(&mut hold.is_parked, is_parked) != is_parked
            && let Some(seat) = hold.pool.state.locked().seat(&hold.promise)
        {
            match is_parked {
                true => seat.parked.push(hold.caller.clone()),
                false => seat.unpark(&hold.caller),
            }
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(seat) = self.pool.state.locked().seat(&self.promise) {
            let lease = seat.clients.iter().position(|client| *client == self.client);
            lease.map(|lease| seat.clients.swap_remove(lease));
            if self.is_parked {
                seat.unpark(&self.caller);
            }
            seat.last_used = Instant::now();
        }
    }
}
