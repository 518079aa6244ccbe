//! Stands in for a server that cannot be had, and tells each caller why.

use std::sync::Arc;

use mcp::{Context, Description, Error, Events, Outcome, Request, Server};

pub struct Unavailable {
    reason: String,
    events: Events,
}

impl Unavailable {
    pub fn server(reason: &str) -> Arc<dyn Server> {
        Arc::new(Unavailable { reason: reason.to_owned(), events: Events::default() })
    }
}

impl Server for Unavailable {
    fn describe(&self, _: &Context) -> Result<Arc<Description>, Error> {
        Err(Error::unavailable(&self.reason))
    }

    fn call(&self, _: &Request, _: &Context) -> Outcome {
        Err(Error::unavailable(&self.reason))
    }

    fn events(&self) -> &Events {
        &self.events
    }
}
