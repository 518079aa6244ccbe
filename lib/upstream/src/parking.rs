//! Calls to handshake-era servers that wait while a stateless client gathers their input.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use mcp::sync::Lock;
use mcp::{Context, Error, InputRequired, Request};

use crate::call::Call;
use crate::pool::Lease;
use crate::roots;

/// A person may be filling in a form.
const LIFE: Duration = Duration::from_secs(15 * 60);
const MAX_PARKED: usize = 1000;

#[derive(Default)]
pub struct Parking(Mutex<HashMap<String, Parked>>);

pub struct Parked {
    pub call: Call,
    pub lease: Lease,
    subject: Subject,
    since: Instant,
}

/// A call's method, with its tool, prompt or resource.
type Subject = (String, Option<String>);

fn subject(request: &Request) -> Subject {
    (request.method.to_string(), request.subject())
}

impl Parking {
    /// Returns the need for input, whose state is unguessable and good for one retry.
    pub fn park(&self, call: Call, mut lease: Lease, request: &Request) -> Error {
        let (questions, state) = (call.open_questions(), mcp::secret::unguessable());
        // Roots come back at once, with no person to wait for.
        lease.set_parked(!questions.contains_key(roots::KEY));
        let parked = Parked { call, lease, subject: subject(request), since: Instant::now() };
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
        let mut parked = calls.remove(state)?;
        drop(calls);
        parked.lease.set_parked(false);
        Some(parked)
    }

    pub fn expire(&self) {
        let mut calls = self.0.locked();
        // A server that has given up waiting has ended the call, and only its result is kept.
        let ended = calls.values_mut().filter(|parked| !parked.call.is_running());
        ended.for_each(|parked| parked.lease.set_parked(false));
        let expired: Vec<_> =
            calls.extract_if(|_, parked| parked.since.elapsed() >= LIFE).collect();
        drop(calls);
        drop(expired);
    }
}
