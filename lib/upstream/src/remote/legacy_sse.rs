//! The HTTP transport of 2024-11-05: one event stream, whose first event says where to post.

use std::sync::Arc;
use std::time::Instant;

use mcp::sync::Mailbox;
use mcp::{Error, Packet, threads};
use net::Abort;

use super::endpoint::Remote;
use super::reply;
use super::request::HttpRequest;
use super::session::Session;
use crate::channel::Channel;
use crate::link::{Envelope, Failure, Link};

struct LegacySse(Arc<Session>);

pub fn open(
    remote: &Remote,
    channel: &Arc<Channel>,
    deadline: Instant,
) -> Result<Arc<dyn Link>, Error> {
    let (link, opened) = (LegacySse(Session::new(remote, channel)), Arc::new(Mailbox::default()));
    let (session, report, abort) = (link.0.clone(), opened.clone(), Abort::default());
    let switch = abort.clone();
    session.endpoint.closed.on_cancel(move || switch.abort());
    threads::spawn("listener", move || {
        let cause = Error::unavailable(abort.watch(|| read_stream(&session, &report)));
        report.push(Err(cause.clone()));
        session.channel.close(cause);
    })?;
    let silent =
        || Err(Error::unavailable("the event stream names no endpoint; try `type = \"http\"`"));
    if let Err(error) = opened.pop(Some(deadline)).unwrap_or_else(silent) {
        link.close();
        return Err(error);
    }
    Ok(Arc::new(link))
}

/// Returns why the stream has ended.
fn read_stream(session: &Session, opened: &Mailbox<Result<(), Error>>) -> String {
    let mut events = match session.send(HttpRequest::stream("opening the event stream")) {
        Ok(response) if reply::is_event_stream(&response) => reply::events(response.into_body()),
        Ok(_) => return "the URL is not an event stream; try `type = \"http\"`".to_owned(),
        Err(refusal) => return refusal.failure.error.message,
    };
    loop {
        let (event, charge) = match reply::next_event(&mut events) {
            Ok(Some(event)) => event,
            Ok(None) => return "the server closed its event stream".to_owned(),
            Err(cause) => return format!("the event stream broke off: {cause}"),
        };
        if event.is_message() {
            session.receive(Packet::from_server(&event.data), charge, None);
        } else if event.name == "endpoint" {
            if !session.endpoint.move_to(String::from_utf8_lossy(&event.data).trim()) {
                return "the server wants its messages sent to another origin".to_owned();
            }
            opened.offer(Ok(()), 1);
        }
    }
}

impl Link for LegacySse {
    fn request(&self, id: u64, json: Vec<u8>, about: Envelope) {
        let (session, method) = (self.0.clone(), about.method.to_owned());
        let post = move || match session.send_checked(id, HttpRequest::post(&method, &json)) {
            Ok(accepted) => drop(reply::start(accepted.into_body())),
            Err(refusal) => session.channel.end(id, refusal.into_ending()),
        };
        if let Err(cause) = threads::run(post) {
            self.0.channel.end(id, Err(Failure::lost(cause)));
        }
    }

    fn send(&self, json: Vec<u8>) -> Result<(), Error> {
        self.0.deliver(&json)
    }

    fn post(&self, json: Vec<u8>) {
        self.0.deliver_later(json);
    }

    fn secrets(&self) -> Vec<String> {
        self.0.endpoint.secrets()
    }

    fn close(&self) {
        self.0.endpoint.closed.cancel();
    }
}
