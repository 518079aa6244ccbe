//! From a request line to the code that answers it.

use std::borrow::Cow;
use std::sync::atomic::Ordering::SeqCst;

use mcp::mirror::{METHOD_HEADER, SESSION_HEADER};
use mcp::{Error, Message, Packet, encode, method};

use super::access::shows_token;
use super::wire::Exchange;
use super::{Front, Page, Refusal, refuse};
use crate::workers::Relief;

/// A larger request is worth another core.
const QUICK_BYTES: usize = 16 << 10;

/// A response that is decided on and can no longer be refused.
pub(super) type Plan<'a> = Box<dyn FnOnce(Exchange) + 'a>;

impl Front {
    pub(super) fn route(&self, mut exchange: Exchange, relief: Relief) {
        match self.plan(&mut exchange, relief) {
            Ok(respond) => respond(exchange),
            Err(Refusal { status, reason }) => {
                exchange.show(Page::json(
                    status,
                    encode::response(None, &Err(Error::invalid_request(reason))),
                ));
            }
        }
    }

    fn plan(&self, exchange: &mut Exchange, relief: Relief) -> Result<Plan<'_>, Refusal> {
        self.access.screen(exchange)?;
        let has_token = |exchange: &Exchange| shows_token(exchange, || self.site.token());
        let page = match exchange.method() {
            // A server may be named like a page.
            "GET" | "HEAD" if exchange.header(SESSION_HEADER).is_none() => self
                .site
                .page(exchange.path(), !self.access.needs_token(true) || has_token(exchange)),
            "OPTIONS" => Some(preflight(exchange)),
            _ => None,
        };
        if let Some(page) = page {
            return Ok(Box::new(|exchange| exchange.show(page)));
        }

        let path = exchange.path().trim_matches('/').to_owned();
        let (name, rest) = path.split_once('/').unwrap_or((&path, ""));
        let name = percent_decoded(name);
        let endpoint = self.site.endpoint(&name, exchange.query("agent").as_deref());
        if self.access.needs_token(endpoint.as_ref().is_some_and(|endpoint| endpoint.private))
            && !has_token(exchange)
        {
            exchange.add_header("WWW-Authenticate", "Bearer");
            return refuse(
                401,
                "this server needs `Authorization: Bearer TOKEN`; `wmcp-http token` prints the token",
            );
        }
        let Some(endpoint) = endpoint else {
            return no_such_server();
        };

        let has_room = (endpoint.quick && is_small_call(exchange)) || relief();
        let packet = if exchange.method() == "POST" {
            Some(Packet::parse(&exchange.read_body()?))
        } else {
            None
        };
        // Answers and cancellations still pass, since running calls may be waiting for them.
        if !matches!(
            packet,
            Some(Packet::One(Ok(Message::Notification(_) | Message::Response(..))))
        ) {
            if self.stopping.load(SeqCst) {
                return refuse(503, "the service is stopping");
            }
            if !has_room {
                return refuse(503, "too many calls and streams are open");
            }
        }
        match (exchange.method(), rest, packet) {
            (_, "" | "message", Some(Packet::One(Err(malformed)))) => {
                Ok(rejection(malformed.id, malformed.error))
            }
            (_, "", Some(packet)) => self.post(exchange, &name, endpoint.shared, packet),
            ("GET", "", None) => self.get(exchange, &name),
            ("DELETE", "", None) => self.delete(exchange, &name),
            ("GET", "sse", None) => self.open_sse(exchange, &name, endpoint.shared.is_some()),
            (_, "message", Some(packet)) => self.post_to_sse(exchange, &name, packet),
            (_, "" | "message", _) => not_allowed(exchange, "POST"),
            (_, "sse", _) => not_allowed(exchange, "GET"),
            _ => refuse(404, "no such path"),
        }
    }
}

fn is_small_call(exchange: &Exchange) -> bool {
    exchange.method() == "POST"
        && exchange.body_length().is_some_and(|length| length <= QUICK_BYTES)
        && exchange.header(METHOD_HEADER) != Some(method::LISTEN)
}

pub(super) fn no_such_server<T>() -> Result<T, Refusal> {
    refuse(404, "no server has this name; /health lists them")
}

pub(super) fn not_allowed<T>(exchange: &mut Exchange, allowed: &str) -> Result<T, Refusal> {
    exchange.add_header("Allow", allowed);
    refuse(405, format!("use {allowed} here"))
}

/// Answers a message that is unfit to run.
pub(super) fn rejection<'a>(id: Option<mcp::Id>, error: Error) -> Plan<'a> {
    Box::new(move |exchange| {
        exchange.show(Page::json(400, encode::response(id.as_ref(), &Err(error))))
    })
}

pub(super) fn acknowledge(exchange: Exchange, status: u16) {
    // The client may be gone, and then there is nobody to tell.
    let _ = exchange.into_responder().send(status, b"");
}

/// Of use to a browser only with the header that an allowed origin gets.
fn preflight(exchange: &Exchange) -> Page {
    let headers = vec![
        ("Access-Control-Allow-Methods", "GET, POST, DELETE".into()),
        (
            "Access-Control-Allow-Headers",
            exchange.header("Access-Control-Request-Headers").unwrap_or("*").into(),
        ),
    ];
    Page { status: 204, headers, body: Vec::new() }
}

fn percent_decoded(segment: &str) -> Cow<'_, str> {
    if !segment.contains('%') {
        return segment.into();
    }
    let as_form = format!("={}", segment.replace('+', "%2B").replace('&', "%26"));
    form_urlencoded::parse(as_form.as_bytes()).map(|(_, value)| value.into_owned()).collect()
}
