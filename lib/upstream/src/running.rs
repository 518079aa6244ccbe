//! One start of a server, for requests that must not cause another.

use std::sync::Arc;

use mcp::{Context, Description, Error, Events, Outcome, Request, Server};

use crate::in_use::InUse;

/// The server does not count as idle while this is held.
#[derive(Clone)]
pub struct Running {
    pub(crate) connection: InUse,
    pub(crate) events: Events,
}

impl Running {
    /// Each start has a higher one.
    pub fn number(&self) -> u64 {
        self.connection.number
    }

    /// What the server said of itself to the client that it was greeted for.
    pub fn greeting(&self) -> Arc<Description> {
        self.connection.greeting.description_for(&self.connection.channel.client)
    }
}

impl Server for Running {
    fn describe(&self, _: &Context) -> Result<Arc<Description>, Error> {
        Ok(self.greeting())
    }

    /// Fails if the server has ended, or has a question that only a repeated call could answer.
    fn call(&self, request: &Request, context: &Context) -> Outcome {
        let mut call = self.connection.prepare(request, context).map_err(|it| it.error)?;
        let ended = self.connection.run(&mut call, request, context);
        ended.ok_or_else(|| Error::unavailable("the server needs input"))?.map_err(|it| it.error)?
    }

    fn events(&self) -> &Events {
        &self.events
    }
}
