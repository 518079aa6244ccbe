//! A request as the handler sees it.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::budget::{Budget, Lease};
use crate::connections::{Connection, Input};
use crate::head::{Framing, Head};
use crate::limits::{Limits, SMALL_BODY_BYTES};
use crate::reader::{Allowance, Reader, over_budget};
use crate::responder::Responder;
use crate::response::Refusal;

/// The memory that bodies may take.
pub struct BodyBudgets {
    limits: Limits,
    trusted: Budget,
    anonymous: Budget,
}

impl BodyBudgets {
    pub fn new(limits: Limits) -> BodyBudgets {
        BodyBudgets {
            limits,
            trusted: Budget::new(limits.trusted_bytes),
            anonymous: Budget::new(limits.anonymous_bytes),
        }
    }
}

pub struct Exchange<'a> {
    pub head: &'a Head,
    connection: &'a Connection,
    reader: &'a mut Reader<Input>,
    budgets: &'a BodyBudgets,
    responder: &'a Arc<Responder>,
    /// `None` once the body is read, or its reading has failed.
    unread: Option<Framing>,
    is_trusted: bool,
    /// What the body became is in memory until the response is out.
    leases: Vec<Lease>,
}

impl<'a> Exchange<'a> {
    pub(crate) fn new(
        head: &'a Head,
        connection: &'a Connection,
        reader: &'a mut Reader<Input>,
        budgets: &'a BodyBudgets,
        responder: &'a Arc<Responder>,
    ) -> Exchange<'a> {
        let (unread, leases) = (Some(head.framing), Vec::new());
        Exchange { head, connection, reader, budgets, responder, unread, is_trusted: false, leases }
    }

    /// Takes this request and its connection off the budgets of anonymous callers.
    pub fn trust(&mut self) {
        self.is_trusted = true;
        self.connection.trusted.store(true, Relaxed);
    }

    pub fn is_trusted(&self) -> bool {
        self.is_trusted
    }

    /// Reads the body, which can be done once. Unless it is small, it is charged to the caller's
    /// budget, and so is the `overhead`: the memory that reading it will take beyond its length.
    pub fn body(
        &mut self,
        overhead: impl FnOnce(&[u8]) -> usize,
    ) -> Result<Cow<'_, [u8]>, Refusal> {
        let framing = self.unread.take().unwrap_or(Framing::Length(0));
        let BodyBudgets { limits, trusted, anonymous } = self.budgets;
        let (most, budget) = match self.is_trusted {
            true => (limits.body_bytes, trusted),
            false => (limits.body_bytes.min(limits.anonymous_bytes), anonymous),
        };
        let may_fit = !matches!(framing, Framing::Length(length) if length > most);
        if may_fit && self.reader.buffered() == 0 && self.head.expects_continue() {
            self.responder.send_continue();
        }
        let allowance = Allowance { most, budget, leases: &mut self.leases };
        let body = self.reader.body(framing, allowance).and_then(|body| {
            if body.len() > SMALL_BODY_BYTES {
                let overhead = overhead(&body);
                if body.len() + overhead > most {
                    return Err(Refusal::new(413, "this request would take too much memory"));
                }
                self.leases.push(budget.take(overhead).ok_or_else(over_budget)?);
            }
            Ok(body)
        });
        if body.is_err() {
            self.leases.clear();
            self.responder.close_afterwards();
        }
        body
    }

    /// What the body is charged, for a handler whose work outlasts the response.
    pub fn take_leases(&mut self) -> Vec<Lease> {
        std::mem::take(&mut self.leases)
    }

    /// Ends the reading of the request. From here on, a client that leaves is noticed.
    pub fn respond(&mut self) -> &'a Arc<Responder> {
        if self.unread.take().is_some_and(|framing| !self.reader.skip(framing)) {
            self.responder.close_afterwards();
        }
        self.connection.set_responder(Some(self.responder.clone()));
        self.responder
    }

    /// Adds a header to the response, whichever that will be.
    pub fn add_header(&self, name: &'static str, value: impl Into<String>) {
        self.responder.add_header(name, value);
    }
}
