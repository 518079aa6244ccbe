//! Enforces a server's `tools`, `deny_tools` and `timeout`.

use std::sync::Arc;

use mcp::{Client, Context, Description, Error, Events, Outcome, Request, Server, method, tools};

/// To its clients, the other tools do not exist.
struct Filter {
    server: Arc<dyn Server>,
    rules: config::Server,
}

pub fn around(server: Arc<dyn Server>, rules: &config::Server) -> Arc<dyn Server> {
    let is_needed = rules.filters_tools() || rules.timeout.is_some();
    if is_needed { Arc::new(Filter { server, rules: rules.clone() }) } else { server }
}

impl Server for Filter {
    fn describe(&self, context: &Context) -> Result<Arc<Description>, Error> {
        self.server.describe(context)
    }

    fn call(&self, request: &Request, context: &Context) -> Outcome {
        if request.method == method::CALL_TOOL {
            let name = request.text("name")?;
            if !self.rules.allows_tool(&name) {
                activity::refuse(
                    &self.rules.name,
                    &name,
                    "its `tools` or `deny_tools` rules it out",
                );
                return Err(Error::unknown_tool(&name));
            }
        }
        let timeout = self.rules.timeout.filter(|timeout| !timeout.is_zero());
        let mut result = self.server.call(request, &Context { timeout, ..context.clone() })?;
        if request.method == method::LIST_TOOLS && self.rules.filters_tools() {
            tools::retain(&mut result, |tool| {
                tools::name_of(tool).is_some_and(|name| self.rules.allows_tool(&name))
            });
        }
        Ok(result)
    }

    fn events(&self) -> &Events {
        self.server.events()
    }

    fn notify(&self, notification: &Request, from: &Client) {
        // Some servers run a call that has no id.
        if notification.method != method::CALL_TOOL {
            self.server.notify(notification, from);
        }
    }
}
