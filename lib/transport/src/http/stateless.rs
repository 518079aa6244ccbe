//! Streamable HTTP for stateless clients: each POST stands alone.

use std::sync::Arc;
use std::time::Duration;

use httpd::{Exchange, Head, Refusal};
use mcp::backpressure::ResultCharge;
use mcp::mirror::VERSION_HEADER;
use mcp::{Error, Id, Outcome, encode, method};

use super::mirrors::MirrorsByTarget;
use super::reply::{Ping, Reply, rejection};
use super::site::{Caller, Site, Target};
use crate::eras::Eras;
use crate::session::contained;
use crate::stateless::{self, Call};

/// Some errors have an HTTP status of their own, so the head waits for the outcome; but not so long
/// that a client or a proxy gives up.
const OPEN_AFTER: Duration = Duration::from_secs(20);

pub struct Stateless {
    site: Arc<dyn Site>,
    ping: Ping,
    mirrors: MirrorsByTarget,
}

impl Stateless {
    pub fn new(site: Arc<dyn Site>, ping: Ping) -> Stateless {
        Stateless { site, ping, mirrors: MirrorsByTarget::default() }
    }

    pub fn call(&self, exchange: &mut Exchange, target: Target, id: &Id, call: Call) {
        let head = exchange.head;
        let server =
            match (self.site.connect(target, Caller::Stateless), check_version(head, &call)) {
                (Ok(server), Ok(())) => server,
                // Not an error of the stateless revision, so that a client which also knows sessions
                // opens one.
                (Err(Refusal { status, reason }), _) => {
                    let error = Error::invalid_request(reason);
                    return exchange.respond().send(rejection(status, Some(id), error));
                }
                (_, Err(error)) => return exchange.respond().send(rejection(400, Some(id), error)),
            };
        let reply = Arc::new(Reply::new(exchange, OPEN_AFTER, self.ping));
        let charge = ResultCharge::default();
        let outcome = contained(|| {
            let (request, context) =
                call.into_parts(reply.clone(), reply.ended.clone(), charge.clone())?;
            let mirrors = self.mirrors.get(target);
            mirrors.check(head, &*server, &request, &context)?;
            let result = stateless::answer(&server, Eras::Both, id, &request, &context, &*reply)?;
            if request.method == method::LIST_TOOLS {
                mirrors.known.learn(&result);
            }
            Ok(result)
        });
        let (status, json) = (status_of(&outcome), encode::response(Some(id), &outcome));
        drop(outcome);
        reply.finish(status, Some(json));
    }

    /// Such a client cancels by disconnecting, and its ids mean nothing outside their requests.
    pub fn notify(&self, target: Target, call: Call) -> Result<(), Refusal> {
        if call.request.method != method::CANCELLED {
            call.notify(&*self.site.connect(target, Caller::Stateless)?);
        }
        Ok(())
    }
}

fn check_version(head: &Head, call: &Call) -> Result<(), Error> {
    if head.header(VERSION_HEADER) != Some(&call.version()?) {
        return Err(Error::new(
            Error::HEADER_MISMATCH,
            format!("the {VERSION_HEADER} header must repeat the version in `_meta`"),
        ));
    }
    call.check(Eras::Both)
}

fn status_of(outcome: &Outcome) -> u16 {
    match outcome.as_ref().map_err(|error| error.code) {
        Err(Error::METHOD_NOT_FOUND) => 404,
        Err(Error::HEADER_MISMATCH | Error::MISSING_CAPABILITY | Error::UNSUPPORTED_VERSION) => 400,
        _ => 200,
    }
}
