//! A server's connections: usually one, started on first use and stopped when idle or spent.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use mcp::sync::{Lock, Monitor};
use mcp::{Context, Description, Error, Object, Outcome, method};

use crate::call::too_late;
use crate::connection::Connection;
use crate::greeting::Opening;
use crate::home::Home;
use crate::parking::Parking;
use crate::roots::Roots;
use crate::{Options, Status, Target, greeting, threads};

const MAX_CONNECTIONS: usize = 64;
const TIDY_INTERVAL: Duration = Duration::from_millis(500);
/// A connection that is lost younger than this counts towards the backoff.
const HEALTHY_AGE: Duration = Duration::from_secs(10);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

pub struct Pool {
    pub home: Arc<Home>,
    pub parking: Parking,
    state: Mutex<State>,
    /// Held while the servers are told of a change, so that they hear of changes in order.
    subscriptions: Mutex<BTreeSet<String>>,
}

#[derive(Default)]
struct State {
    seats: Vec<Seat>,
    description: Option<Arc<Description>>,
    status: Status,
    /// How the latest client would open a connection.
    opening: Opening,
    failures_in_a_row: u32,
    last_failure: Option<Instant>,
}

/// A connection, once it is made.
type Promise = Monitor<Option<Result<Arc<Connection>, Error>>>;

struct Seat {
    promise: Arc<Promise>,
    roots: Option<Roots>,
    /// One entry for each lease.
    clients: Vec<u64>,
    opened: Instant,
    last_used: Instant,
}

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
    pub fn new(target: Target, options: Options) -> Arc<Pool> {
        let (parking, state, subscriptions) = Default::default();
        Arc::new(Pool { home: Arc::new(Home::new(target, options)), parking, state, subscriptions })
    }

    pub fn describe(self: &Arc<Self>, context: &Context) -> Result<Arc<Description>, Error> {
        self.home.meet(context);
        let known = self.state.locked().description.clone();
        known.map_or_else(|| Ok(self.lease(None, context)?.connection.description.clone()), Ok)
    }

    pub fn status(&self) -> Status {
        let mut state = self.state.locked();
        state.drop_spent();
        let running = state.seats.iter().filter(|seat| seat.connection().is_some()).count();
        Status { running, starting: state.seats.len() - running, ..state.status.clone() }
    }

    pub fn connections(&self) -> Vec<Arc<Connection>> {
        self.state.locked().seats.iter().filter_map(Seat::connection).collect()
    }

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

    pub fn subscribe(&self, lease: &Lease, uri: &str) -> Outcome {
        let mut uris = self.subscriptions.locked();
        if !uris.insert(uri.to_owned()) {
            return Ok(Object::new());
        }
        let outcome = lease.connection.change_subscription(method::SUBSCRIBE, uri, &uris);
        if outcome.is_err() {
            uris.remove(uri);
            return outcome;
        }
        for other in
            self.connections().iter().filter(|other| !Arc::ptr_eq(other, &lease.connection))
        {
            // Under other roots the resource may not exist.
            let _ = other.change_subscription(method::SUBSCRIBE, uri, &uris);
        }
        outcome
    }

    pub fn unsubscribe(&self, uri: &str) {
        let mut uris = self.subscriptions.locked();
        if uris.remove(uri) {
            // Updates that still come are dropped for want of a subscriber.
            self.connections().iter().for_each(|connection| {
                drop(connection.change_subscription(method::UNSUBSCRIBE, uri, &uris))
            });
        }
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

    fn add_seat(self: &Arc<Self>, state: &mut State) -> Result<usize, Error> {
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

impl State {
    fn seat(&mut self, promise: &Arc<Promise>) -> Option<&mut Seat> {
        self.seats.iter_mut().find(|seat| Arc::ptr_eq(&seat.promise, promise))
    }

    fn drop_spent(&mut self) {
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
    fn drop_least_used(&mut self) -> bool {
        let unused = self.seats.iter().enumerate().filter(|(_, seat)| seat.clients.is_empty());
        let oldest = unused.min_by_key(|(_, seat)| seat.last_used).map(|(index, _)| index);
        oldest.map(|index| self.seats.remove(index)).is_some()
    }

    /// The first restart is immediate.
    fn backoff(&self) -> Duration {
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
    fn connection(&self) -> Option<Arc<Connection>> {
        self.promise.peek().clone()?.ok()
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
