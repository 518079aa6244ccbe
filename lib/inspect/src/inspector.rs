//! A client for people: one server, asked a thing or two.

use std::sync::Arc;
use std::time::Duration;

use builtins::Settings;
use gateway::catalog::Live;
use gateway::{Launched, Resolved};
use mcp::{
    Context, Description, Error, InputRequired, Object, Outcome, Raw, Request, Retry, Revision,
    Server, method, tools,
};

/// A start that times out says more than a call that does, so it gets to speak first.
const START_LEAD: Duration = Duration::from_millis(500);
/// Before a call is repeated that asked for nothing but that.
const POLL_PAUSE: Duration = Duration::from_millis(250);

/// Always asks the server itself, never the catalog. Its errors have the server's secrets masked.
pub struct Inspector {
    launched: Launched,
    context: Context,
    definition: config::Server,
}

impl Inspector {
    /// `timeout` bounds all that follows.
    pub fn new(
        found: Resolved,
        settings: Settings,
        timeout: Option<Duration>,
    ) -> Result<Inspector, String> {
        let launched = found.inspect(settings, timeout)?;
        Ok(Inspector { launched, context: context(timeout), definition: found.definition })
    }

    pub fn connect(&self) -> Result<Arc<Description>, Error> {
        let description = match &self.launched.upstream {
            Some(upstream) => upstream.start(&self.context).map_err(|mut error| {
                self.launched.sandbox.iter().for_each(|it| it.explain(&mut error.message));
                error
            }),
            None => self.launched.server.describe(&self.context),
        };
        description.map_err(|error| self.masked(error))
    }

    /// Known once connected. A built-in server speaks them all, so it has the newest.
    pub fn revision(&self) -> Option<Revision> {
        self.launched
            .upstream
            .as_ref()
            .map_or(Some(Revision::STATELESS), |upstream| upstream.status().revision)
    }

    /// What its sandbox has kept from it so far. A failure says that by itself.
    pub fn sandbox_warnings(&self) -> Vec<String> {
        self.launched.sandbox.iter().flat_map(|report| report.warnings()).collect()
    }

    pub fn fell_back_to_sse(&self) -> bool {
        self.launched.upstream.as_ref().is_some_and(|upstream| upstream.fell_back_to_sse())
    }

    pub fn tools(&self, live: Live) -> Result<Vec<Raw>, Error> {
        let (server, description) = (&*self.launched.server, self.connect()?);
        let tools = gateway::all_tools(server, &description, live.list_tools(), &self.context);
        Ok(tools.map_err(|error| self.masked(error))?.items)
    }

    pub fn call(&self, tool: &str, arguments: &Object) -> Outcome {
        call(&*self.launched.server, tool, arguments, &self.context).map_err(|mut error| {
            // An agent is told that there is no such tool. A person is told why.
            let server = &self.definition.name;
            if self.definition.denies_tool(tool) {
                error.message = format!("the `deny_tools` of '{server}' rules out {tool}");
            } else if !self.definition.allows_tool(tool) {
                error.message = format!("the `tools` of '{server}' does not list {tool}");
                error.message += &self.suggestion(tool);
            } else if error.code == Error::INVALID_PARAMS {
                error.message += &self.suggestion(tool);
            }
            self.masked(error)
        })
    }

    /// Names the nearest tool if there is none of this name, and is empty otherwise.
    pub fn suggestion(&self, tool: &str) -> String {
        let tools = self.tools(Live::Ask).unwrap_or_default();
        let names: Vec<String> = tools.iter().filter_map(|tool| tools::name_of(tool)).collect();
        if names.iter().any(|name| name == tool) {
            return String::new();
        }
        config::did_you_mean(tool, names.iter().map(String::as_str))
    }

    fn masked(&self, error: Error) -> Error {
        let mut secrets = self.definition.secrets.clone();
        secrets.extend(self.launched.upstream.iter().flat_map(|upstream| upstream.secrets()));
        masked(error, &secrets)
    }
}

pub(crate) fn context(timeout: Option<Duration>) -> Context {
    timeout.map_or_else(Context::detached, |it| Context::detached().within(it + START_LEAD))
}

pub(crate) fn masked(error: Error, secrets: &[String]) -> Error {
    Error { message: upstream::masked(&error.message, secrets), ..error }
}

/// Repeats a call for as long as its server asks for nothing but that.
pub(crate) fn call(
    server: &dyn Server,
    tool: &str,
    arguments: &Object,
    context: &Context,
) -> Outcome {
    let params = Object::new().with("name", tool).with("arguments", arguments);
    let (request, mut context) = (Request::new(method::CALL_TOOL, params), context.clone());
    loop {
        match server.call(&request, &context) {
            Err(Error { needs: Some(input), .. }) if input.questions.is_empty() => {
                let InputRequired { state, .. } = *input;
                context.retry = Retry { state, ..Retry::default() };
                context.cancel.sleep(POLL_PAUSE)?;
            }
            outcome => return outcome,
        }
    }
}
