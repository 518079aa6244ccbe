//! Calls to handshake-era servers that wait while a stateless client gathers their input.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use mcp::sync::Lock;
use mcp::{Context, Error, InputRequired, Request, Retry};

use crate::call::Call;
use crate::in_use::InUse;

/// A person may be filling in a form.
const LIFETIME: Duration = Duration::from_secs(15 * 60);
const MAX_PARKED: usize = 1000;

#[derive(Default)]
pub struct Parking(Mutex<HashMap<String, Parked>>);

struct Parked {
    call: Call,
    connection: InUse,
    /// The call's method, with its tool, prompt or resource.
    subject: (String, Option<String>),
    since: Instant,
}

impl Parking {
    /// Returns the need for input, whose state is unguessable and good for one retry.
    pub fn park(&self, mut call: Call, connection: InUse, request: &Request) -> Error {
        let questions = call.park();
        let state = format!("{}{}", Retry::OUR_PREFIX, config::secret::random_token());
        let subject = (request.method.clone(), request.subject());
        let mut calls = self.0.locked();
        if calls.len() >= MAX_PARKED {
            return Error::unavailable(format!("{MAX_PARKED} calls are waiting for input already"));
        }
        calls.insert(state.clone(), Parked { call, connection, subject, since: Instant::now() });
        InputRequired { questions, state: Some(state) }.into()
    }

    /// The call that this request continues.
    pub fn claim(&self, request: &Request, context: &Context) -> Option<(Call, InUse)> {
        let state = context.retry.state.as_ref()?;
        let mut calls = self.0.locked();
        let (method, subject) = &calls.get(state)?.subject;
        if *method != request.method || *subject != request.subject() {
            return None;
        }
        calls.remove(state).map(|parked| (parked.call, parked.connection))
    }

    pub fn expire(&self) {
        let is_old = |_: &String, parked: &mut Parked| parked.since.elapsed() >= LIFETIME;
        // Dropped after the lock, since that tells the server.
        let _expired: Vec<_> = self.0.locked().extract_if(is_old).collect();
    }
}
