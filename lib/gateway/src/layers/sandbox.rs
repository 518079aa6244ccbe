//! Adds one line to a sandboxed server's failures, whose own words rarely point at the sandbox.

use std::sync::Arc;

use mcp::{
    Client, Context, Description, Error, Events, Object, Outcome, Raw, Request, Server, method,
};

use crate::launch::{Launched, SandboxReport};

struct Explained {
    server: Arc<dyn Server>,
    report: Arc<SandboxReport>,
}

pub fn around(launched: &Launched) -> Arc<dyn Server> {
    let server = launched.server.clone();
    match launched.sandbox.clone() {
        Some(report) => Arc::new(Explained { server, report }),
        None => server,
    }
}

impl Explained {
    /// A mistake in the request has nothing to do with the sandbox.
    fn explained(&self, mut error: Error) -> Error {
        let is_failure = match error.code {
            Error::UNAVAILABLE => true,
            Error::INVALID_PARAMS | Error::METHOD_NOT_FOUND | Error::RESOURCE_NOT_FOUND => false,
            _ => !error.is_ours,
        };
        if is_failure {
            self.report.explain(&mut error.message);
        }
        error
    }
}

impl Server for Explained {
    fn describe(&self, context: &Context) -> Result<Arc<Description>, Error> {
        self.server.describe(context).map_err(|error| self.explained(error))
    }

    fn call(&self, request: &Request, context: &Context) -> Outcome {
        let mut result = self.server.call(request, context).map_err(|it| self.explained(it))?;
        if request.method == method::CALL_TOOL
            && result.get("isError") == Some(true)
            && let Some(mut content) = result.get::<Vec<Raw>>("content")
            && let Some(line) = self.report.explanation()
        {
            content.push(mcp::raw(&Object::new().with("type", "text").with("text", &line)));
            result.set("content", &content);
        }
        Ok(result)
    }

    fn events(&self) -> &Events {
        self.server.events()
    }

    fn notify(&self, notification: &Request, from: &Client) {
        self.server.notify(notification, from);
    }
}
