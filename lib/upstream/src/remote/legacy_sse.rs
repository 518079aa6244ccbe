//! The HTTP transport of 2024-11-05: one event stream, whose first event says where to post.

use std::sync::Arc;
use std::time::Instant;

use mcp::sync::Mailbox;
use mcp::{Error, Packet};
use net::Abort;

use super::Remote;
use super::http::{self, Endpoint, Errand};
use crate::link::{Envelope, Failure, Link};
use crate::router::Router;
use crate::threads;

struct LegacySse {
    endpoint: Endpoint,
    router: Arc<Router>,
    stream: Abort,
}

pub fn open(
    remote: &Remote,
    router: &Arc<Router>,
    deadline: Instant,
) -> Result<Arc<dyn Link>, Error> {
    let link = Arc::new(LegacySse {
        endpoint: Endpoint::new(remote),
        router: router.clone(),
        stream: Abort::default(),
    });
    let opened = Arc::new(Mailbox::default());
    let (this, report) = (link.clone(), opened.clone());
    let read = move || {
        let cause = this.stream.watch(|| this.read_stream(&report));
        report.push(Err(cause.clone()));
        this.router.close(cause);
    };
    threads::spawn("listener", read)?;
    let silent =
        || Err(Error::unavailable("the event stream names no endpoint; try `type = \"http\"`"));
    opened.pop(Some(deadline)).unwrap_or_else(silent).inspect_err(|_| link.close())?;
    Ok(Arc::new(link))
}

impl LegacySse {
    /// Returns why the stream has ended.
    fn read_stream(&self, opened: &Mailbox<Result<(), Error>>) -> Error {
        let mut events = match self
            .endpoint
            .send(&self.router, Errand::stream("opening the event stream"))
        {
            Ok(response) if http::is_event_stream(&response) => http::events(response),
            Ok(_) => {
                return Error::unavailable("the URL is not an event stream; try `type = \"http\"`");
            }
            Err(refusal) => return refusal.failure.error,
        };
        loop {
            match events.next_event() {
                Ok(Some(event)) if event.is_message() => {
                    self.router.receive(Packet::from_server(&event.data), None)
                }
                Ok(Some(event)) if event.name != "endpoint" => {}
                Ok(Some(event))
                    if self.endpoint.move_to(String::from_utf8_lossy(&event.data).trim()) =>
                {
                    opened.offer(Ok(()), 1)
                }
                Ok(Some(_)) => {
                    return Error::unavailable(
                        "the server wants its messages sent to another origin",
                    );
                }
                Ok(None) => return Error::unavailable("the server closed its event stream"),
                Err(cause) => {
                    return Error::unavailable(format!("the event stream broke off: {cause}"));
                }
            }
        }
    }

    fn deliver(&self, errand: Errand) -> Result<(), Failure> {
        self.endpoint
            .send(&self.router, errand)
            .map(http::discard)
            .map_err(|refusal| refusal.failure)
    }
}

impl Link for Arc<LegacySse> {
    fn request(&self, id: u64, json: Vec<u8>, about: Envelope) {
        let (this, method) = (self.clone(), about.method.to_owned());
        let deliver = move || {
            if let Err(failure) = this.deliver(Errand::post(&method, &json)) {
                this.router.end(id, Err(failure));
            }
        };
        if let Err(cause) = threads::run(deliver) {
            self.router.end(id, Err(Failure::lost(cause)));
        }
    }

    fn send(&self, json: Vec<u8>) -> Result<(), Error> {
        self.deliver(Errand::notice(&json)).map_err(|failure| failure.error)
    }

    fn post(&self, json: Vec<u8>) {
        let this = self.clone();
        let _ = threads::run(move || drop(this.send(json)));
    }

    fn close(&self) {
        self.stream.abort();
    }
}
