//! The `Server` in front of a connection.

use std::sync::Arc;

use mcp::{
    Client, Context, Description, Error, Events, Object, Outcome, Request, Server, method, threads,
};

use crate::call::Call;
use crate::greeting::Target;
use crate::in_use::InUse;
use crate::link::{Failure, Kind};
use crate::options::Options;
use crate::parking::Parking;
use crate::running::Running;
use crate::status::{Details, Status};
use crate::supervisor::{Launch, Supervisor};

/// Connects on first use, and again whenever the connection is lost. Dropping it disconnects.
///
/// A call that gets no answer from the server fails with [`Error::UNAVAILABLE`] and the cause.
pub struct Upstream {
    supervisor: Arc<Supervisor>,
    parking: Parking,
}

impl Upstream {
    pub fn new(target: Target, options: Options) -> Upstream {
        Upstream::launched_by(Box::new(move |_| Ok(target.clone())), options)
    }

    pub fn launched_by(launch: Launch, options: Options) -> Upstream {
        Upstream { supervisor: Supervisor::new(options, launch), parking: Parking::default() }
    }

    pub fn status(&self) -> Status {
        self.supervisor.status()
    }

    pub fn details(&self) -> Details {
        self.supervisor.details()
    }

    pub fn running(&self) -> Option<Running> {
        Some(Running { connection: self.supervisor.running()?, events: self.events().clone() })
    }

    /// Like [`Upstream::start`], for a caller that tells one start from the next.
    pub fn connect(&self, context: &Context) -> Result<Running, Error> {
        Ok(Running { connection: self.supervisor.connect(context)?, events: self.events().clone() })
    }

    /// Connects now, unless the server is running.
    pub fn start(&self, context: &Context) -> Result<Arc<Description>, Error> {
        Ok(self.supervisor.connect(context)?.greeting.description_for(&context.client))
    }

    /// Those of the latest start, and the credentials that are in use.
    pub fn secrets(&self) -> Vec<String> {
        let link = self.supervisor.running().and_then(|it| it.channel.link().ok());
        [self.supervisor.secrets(), link.map(|link| link.secrets()).unwrap_or_default()].concat()
    }

    /// Whether a URL that was tried as Streamable HTTP answered only as an event stream.
    pub fn fell_back_to_sse(&self) -> bool {
        self.supervisor.running().is_some_and(|connection| connection.greeting.fell_back_to_sse)
    }

    /// Returns whether it was idle. The next call starts it again, and its client hears the `cause`.
    pub fn stop_if_idle(&self, cause: &str) -> bool {
        self.supervisor.stop_if_idle(cause)
    }

    /// Takes the place of `earlier`, whose client hears the `cause` if it has lost state by that.
    pub fn succeed(&self, earlier: &Upstream, cause: &str) {
        self.supervisor.succeed(&earlier.supervisor, cause);
    }

    /// Does what is due between calls, without waiting. To be called a few times a second.
    pub fn maintain(&self) {
        self.parking.expire();
        self.supervisor.maintain();
    }

    /// A failure that comes back is one after which the request may be sent again.
    fn attempt(&self, request: &Request, context: &Context) -> Result<Outcome, Error> {
        let connection = match self.supervisor.connect(context) {
            Ok(connection) => connection,
            Err(error) => return Ok(Err(error)),
        };
        if request.method == method::SUBSCRIBE {
            return Ok(request
                .text("uri")
                .and_then(|uri| self.supervisor.subscribe(&connection, &uri)));
        }
        self.supervisor.note_call(request, context);
        let ended = connection.prepare(request, context);
        let ended = ended.and_then(|call| self.run(call, &connection, request, context));
        let options = &connection.channel.options;
        ended.or_else(|Failure { kind, error }| match kind {
            Kind::NotRun => Err(error),
            Kind::Unknown if options.resend => Err(error),
            Kind::Status(401) if options.reconnect_on_401 => {
                connection.channel.retire();
                Err(error)
            }
            _ => Ok(Err(error)),
        })
    }

    fn run(
        &self,
        mut call: Call,
        connection: &InUse,
        request: &Request,
        context: &Context,
    ) -> Result<Outcome, Failure> {
        match connection.run(&mut call, request, context) {
            Some(ended) => ended,
            None => Ok(Err(self.parking.park(call, connection.clone(), request))),
        }
    }
}

impl Server for Upstream {
    fn describe(&self, context: &Context) -> Result<Arc<Description>, Error> {
        let Some(greeting) = self.supervisor.known_greeting(&context.client) else {
            return self.start(context);
        };
        Ok(greeting.description_for(&context.client))
    }

    fn call(&self, request: &Request, context: &Context) -> Outcome {
        if request.method == method::UNSUBSCRIBE {
            self.supervisor.unsubscribe(&request.text("uri")?);
            return Ok(Object::new());
        }
        let outcome = match self.parking.claim(request, context) {
            Some((mut call, connection)) => {
                connection.resume(&mut call, context);
                self.run(call, &connection, request, context).map_err(|failure| failure.error)
            }
            None => self.attempt(request, context).or_else(|_| self.attempt(request, context)),
        };
        self.supervisor.note_call_ended();
        outcome?
    }

    fn events(&self) -> &Events {
        &self.supervisor.events
    }

    fn notify(&self, notification: &Request, _from: &Client) {
        if notification.method != method::SET_LOG_LEVEL {
            return self.supervisor.notify(notification);
        }
        if !self.supervisor.options.shared
            && let Some(connection) = self.supervisor.running()
            && let Some(level) = notification.params.get("level")
        {
            // If this fails, the next call sets the level.
            let _ = threads::run(move || connection.set_log_level(level));
        }
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.supervisor.stop("it is no longer used");
    }
}
