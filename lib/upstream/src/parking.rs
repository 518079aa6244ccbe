//! Calls to handshake-era servers that wait while a stateless client gathers their input.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use mcp::sync::Lock;
use mcp::{Context, Error, InputRequired, Request};

use crate::call::Call;
use crate::pool::{Lease, Reservation};

/// A person may be filling in a form.
const LIFE: Duration = Duration::from_secs(15 * 60);
const MAX_PARKED: usize = 1000;

#[derive(Default)]
pub struct Parking(Mutex<HashMap<String, Parked>>);

pub struct Parked {
    pub call: Call,
    pub seat: Reservation,
    subject: (String, Option<String>),
    since: Instant,
}

impl Parking {
    /// Returns the need for input, whose state is unguessable and good for one retry.
    pub fn park(&self, call: Call, lease: Lease, request: &Request) -> Error {
        let (questions, state) = (call.open_questions(), mcp::secret::unguessable());
        let parked = Parked {
            call,
            seat: lease.reserve(),
            subject: subject(request),
            since: Instant::now(),
        };
        let mut calls = self.0.locked();
        if calls.len() >= MAX_PARKED {
            return Error::unavailable(format!("{MAX_PARKED} calls are waiting for input already"));
        }
        calls.insert(state.clone(), parked);
        InputRequired { questions, state: Some(state) }.into()
    }

    /// The call that this request continues. Any other state is for the server to judge.
    pub fn claim(&self, request: &Request, context: &Context) -> Option<Parked> {
        let state = context.retry.state.as_ref()?;
        let mut calls = self.0.locked();
        calls.get(state).filter(|parked| parked.subject == subject(request))?;
        calls.remove(state)
    }

    pub fn expire(&self) {
        let expired: Vec<_> =
            self.0.locked().extract_if(|_, parked| parked.since.elapsed() >= LIFE).collect();
        drop(expired);
    }
}

fn subject(request: &Request) -> (String, Option<String>) {
    (request.method.clone(), request.subject_key().and_then(|key| request.params.get(key)))
}
