//! Keeps clients with different roots off one handshake-era server, to which roots are global.
//!
//! All clients share one connection until its server asks for roots. From then on a connection
//! belongs to the roots that it was given.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mcp::sync::Lock;
use mcp::{Context, Error, Object, Outcome, Request, method};

use crate::call::Call;
use crate::pool::{Lease, Pool};

/// Our question's key among those put to a stateless client.
pub const KEY: &str = "roots";
/// How long a new connection is given to ask, and then to take in the answer, before its first call.
const TIME_TO_ASK: Duration = Duration::from_secs(3);
const TIME_TO_APPLY: Duration = Duration::from_millis(100);

/// When a server has been seen to ask for roots. A later habit supersedes an earlier one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Habit {
    Never,
    DuringCalls,
    /// Outside any call, so it wants them before it works.
    Unprompted,
}

impl Habit {
    pub const ALL: [Habit; 3] = [Habit::Never, Habit::DuringCalls, Habit::Unprompted];
}

#[derive(Clone, PartialEq, Eq)]
pub enum Roots {
    Undeclared,
    /// The list, as JSON.
    Listed(String),
}

impl Roots {
    pub fn of(answer: &Object) -> Roots {
        answer.raw("roots").map_or(Roots::Undeclared, |roots| Roots::Listed(roots.get().to_owned()))
    }

    fn answer(&self) -> Outcome {
        match self {
            Roots::Undeclared => {
                Err(Error::new(Error::METHOD_NOT_FOUND, "this client has no roots"))
            }
            Roots::Listed(json) => {
                Ok(Object::new().with("roots", &serde_json::from_str::<mcp::Raw>(json).ok()))
            }
        }
    }
}

pub fn question() -> Request {
    Request::new(method::LIST_ROOTS, Object::new())
}

/// A connection that suits the client's roots, and that has them if it wants them.
pub fn lease(pool: &Arc<Pool>, request: &Request, context: &Context) -> Result<Lease, Error> {
    loop {
        let habit = pool.home.roots_habit();
        let roots = known_beforehand(pool, habit, request, context)?;
        let lease = pool.lease(
            roots.as_ref().filter(|_| pool.home.options.shared),
            Some(request),
            context,
        )?;
        if pool.home.roots_habit() != habit {
            continue;
        }
        // Our own question about roots is the only one whose state such a server's calls can carry.
        if context.retry.state.is_some()
            && !lease.connection().is_stateless_for(context)
            && !context.retry.answers.contains_key(KEY)
        {
            return Err(Error::stale_state());
        }
        if let Some(roots) = roots {
            prime(&lease, roots, habit, context)?;
        }
        return Ok(lease);
    }
}

fn known_beforehand(
    pool: &Pool,
    habit: Habit,
    request: &Request,
    context: &Context,
) -> Result<Option<Roots>, Error> {
    if habit == Habit::Never {
        return Ok(None);
    }
    // To ask such a client costs a round, and only a call can have one.
    let costs_a_round =
        !context.client.answers_live() && context.client.accepts(&question()).is_ok();
    let is_asking = || pool.connections().iter().any(|connection| connection.router.awaits_roots());
    if !pool.home.options.shared && !is_asking() || costs_a_round && !request.may_need_input() {
        return Ok(None);
    }
    of_client(context).map(Some)
}

/// Fails with the need for input where the client is stateless.
fn of_client(context: &Context) -> Result<Roots, Error> {
    if let Some(answer) = &*context.client.roots.locked() {
        return Ok(Roots::of(answer));
    }
    let answer = match context.ask(KEY, question()) {
        Ok(answer) => answer,
        Err(error) if error.code == Error::MISSING_CAPABILITY => Object::new(),
        Err(error) if !context.client.answers_live() || context.cancel.is_cancelled() => {
            return Err(error);
        }
        Err(_) => Object::new(),
    };
    Ok(Roots::of(context.client.roots.locked().insert(answer)))
}

/// Lets a server that wants its roots first have them before its first call.
fn prime(lease: &Lease, roots: Roots, habit: Habit, context: &Context) -> Result<(), Error> {
    let connection = lease.connection();
    let router = &connection.router;
    let mut primed = connection.primed.locked();
    let first = !std::mem::replace(&mut *primed, true);
    let deadline = Instant::now() + TIME_TO_ASK;
    while first && habit == Habit::Unprompted && !router.awaits_roots() && Instant::now() < deadline
    {
        context.cancel.sleep(Duration::from_millis(5))?;
    }
    let asked = router.awaits_roots();
    if first || asked {
        settle(lease, roots);
    }
    if asked { context.cancel.sleep(TIME_TO_APPLY) } else { Ok(()) }
}

/// The server has asked while `call` is running.
pub fn supply(call: &mut Call, lease: &Lease, request: &Request, context: &Context) {
    match of_client(context) {
        Ok(roots) => settle(lease, roots),
        Err(_) if request.may_need_input() => call.ask_for_roots(),
        Err(_) => {}
    }
}

pub fn settle(lease: &Lease, roots: Roots) {
    let router = &lease.connection().router;
    if !router.home.options.shared {
        return router.answer_roots(roots.answer(), false);
    }
    let clash = || {
        Err(Error::unavailable(
            "several clients have calls running, so it is not clear whose roots are meant",
        ))
    };
    router.answer_roots(if lease.claim(&roots) { roots.answer() } else { clash() }, true);
}
