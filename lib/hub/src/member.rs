//! One server of a hub, and what the hub knows of it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use config::text::pattern;
use gateway::catalog::Live;
use gateway::lists::{List, PROMPTS, RESOURCES, TEMPLATES, TOOLS, all_tools};
use mcp::sync::{Lock, Monitor};
use mcp::{Context, Description, Error, Events, Raw, Request, Server, Watch, log, method, page};

use crate::fetch::{Fetch, Fetched};
use crate::hang::HangMark;
use crate::listing::{Item, Listing, Namespace};
use crate::uris;

/// Some agents give a server ten seconds.
const USUAL_PATIENCE: Duration = Duration::from_millis(7500);

pub struct Member {
    pub settings: Settings,
    pub link: Link,
    pub tools: Fetch<Listing>,
    pub prompts: Fetch<Listing>,
    pub resources: Fetch<Vec<Raw>>,
    pub templates: Fetch<Vec<Raw>>,
    /// Comes before the tools do.
    greeting: Arc<Monitor<Greeting>>,
    /// The hub's.
    events: Events,
    _watch: Watch,
}

/// What the config and the agent say of a member. When that changes, the member is made anew.
#[derive(PartialEq)]
pub struct Settings {
    pub namespace: Namespace,
    /// `None` if the server's table is faulty.
    pub written: Option<config::Server>,
    pub resolved: Option<config::Server>,
}

/// What lasts from one member to the next of its name.
#[derive(Clone)]
pub struct Link {
    /// It follows the config by itself.
    pub server: Arc<dyn Server>,
    /// Where its project was looked for.
    pub folder: Option<PathBuf>,
    /// The resources that the client has subscribed to here, as it spells them.
    pub subscriptions: Arc<Mutex<HashSet<String>>>,
}

#[derive(Default)]
enum Greeting {
    #[default]
    Awaited,
    Failed,
    Came(Arc<Description>),
}

impl Greeting {
    fn is_over(&self) -> bool {
        !matches!(self, Greeting::Awaited)
    }
}

impl Member {
    /// Starts nothing. With a `patience`, listings wait that long even for a server that has hung.
    pub fn new(
        settings: Settings,
        link: Link,
        events: &Events,
        patience: Option<Duration>,
    ) -> Member {
        let written = settings.written.as_ref().filter(|_| patience.is_none());
        let mark = |list| HangMark::of(written?, list);
        let patience = patience.unwrap_or(USUAL_PATIENCE);
        let tools = Fetch::new(patience, mark(&TOOLS));
        let prompts = Fetch::new(patience, mark(&PROMPTS));
        let watch = link.server.events().watch({
            let (tools, prompts, events) = (tools.clone(), prompts.clone(), events.clone());
            let (prefix, subscriptions) =
                (settings.namespace.prefix.clone(), link.subscriptions.clone());
            move |event| {
                match &*event.method {
                    method::TOOLS_CHANGED => tools.expire(),
                    method::PROMPTS_CHANGED => prompts.expire(),
                    method::RESOURCE_UPDATED => {
                        let updates = uris::updates(&prefix, event, &subscriptions.locked());
                        for update in updates {
                            events.announce(&update);
                        }
                        return;
                    }
                    _ => {}
                }
                events.announce(event);
            }
        });
        Member {
            tools,
            prompts,
            resources: Fetch::new(patience, mark(&RESOURCES)),
            templates: Fetch::new(patience, mark(&TEMPLATES)),
            settings,
            link,
            greeting: Arc::default(),
            events: events.clone(),
            _watch: watch,
        }
    }

    pub fn name(&self) -> &str {
        &self.settings.namespace.server
    }

    pub fn prefix(&self) -> &str {
        &self.settings.namespace.prefix
    }

    /// Whether the config says that the tool changes nothing.
    pub fn vouches_for(&self, tool: &Item) -> bool {
        let mut listed = self.settings.written.iter().flat_map(|it| &it.read_only);
        listed.any(|it| pattern::matches(it, &tool.original))
    }

    pub fn fetch_tools(&self, context: &Context) {
        let (namespace, greeting) = (self.settings.namespace.clone(), self.greeting.clone());
        let before = self.tools.latest().and_then(Result::ok);
        self.begin(&self.tools, &TOOLS, context, move |server, context| {
            let described = server.describe(context);
            greeting.change(|it| *it = described.clone().map_or(Greeting::Failed, Greeting::Came));
            if let Err(error) = &described
                && error.code != Error::CANCELLED
            {
                log::line(&namespace.server, format_args!("left out of the hub: {error}"));
            }
            let request = TOOLS.request();
            let tools = all_tools(server, &*described?, request, context)?;
            Ok((Listing::of_tools(&namespace, &tools.items, before), tools.lifetime))
        });
    }

    pub fn fetch_prompts(&self, context: &Context) {
        let namespace = self.settings.namespace.clone();
        self.fetch_list(&self.prompts, &PROMPTS, context, move |prompts| {
            (Arc::new(Listing::of_prompts(&namespace, &prompts.items)), prompts.lifetime)
        });
    }

    /// These change without notice, so each list is good for one use.
    pub fn fetch_resources(&self, into: &Fetch<Vec<Raw>>, list: &'static List, context: &Context) {
        self.fetch_list(into, list, context, |it| (Arc::new(it.items), Some(Duration::ZERO)));
    }

    fn fetch_list<T: Send + Sync + 'static>(
        &self,
        into: &Fetch<T>,
        list: &'static List,
        context: &Context,
        convert: impl FnOnce(page::Whole) -> (Arc<T>, Option<Duration>) + Send + 'static,
    ) {
        if self.greeting().is_none() {
            self.fetch_tools(context);
        }
        let (greeting, tools) = (self.greeting.clone(), self.tools.clone());
        self.begin(into, list, context, move |server, context| {
            // A failure to start is not repeated for each list.
            if matches!(*greeting.wait(None, Greeting::is_over), Greeting::Failed) {
                tools.awaited(&context.cancel)?;
            }
            if !list.is_declared(&*server.describe(context)?) {
                return Ok(convert(page::Whole::default()));
            }
            let request = list.request();
            page::whole(server, request, list.key, context).map(convert)
        });
    }

    fn begin<T: Send + Sync + 'static>(
        &self,
        into: &Fetch<T>,
        list: &'static List,
        context: &Context,
        fetch: impl FnOnce(&dyn Server, &Context) -> Result<(Arc<T>, Option<Duration>), Error>
        + Send
        + 'static,
    ) {
        // A server that is slow to start is waited for once, and not once for each list.
        let limit = self.tools.deadline().filter(|_| self.greeting().is_none());
        let context = context.aside();
        let (server, events) = (self.link.server.clone(), self.events.clone());
        let on_late = move || events.list_changed(list.notification);
        into.begin(limit, move |cancel| fetch(&*server, &Context { cancel, ..context }), on_late);
    }

    /// Waits as long as a listing would, or until `limit`.
    pub fn await_greeting(&self, limit: Option<Instant>) {
        if let Some(deadline) = self.tools.deadline() {
            let deadline = limit.map_or(deadline, |limit| limit.min(deadline));
            drop(self.greeting.wait(Some(deadline), Greeting::is_over));
        }
    }

    pub fn greeting(&self) -> Option<Arc<Description>> {
        match &*self.greeting.peek() {
            Greeting::Came(description) => Some(description.clone()),
            Greeting::Awaited | Greeting::Failed => None,
        }
    }

    /// Waits for this server for as long as the caller does, and tries one that has failed again.
    pub fn await_tools(&self, context: &Context) -> Fetched<Listing> {
        self.tools.forget_failure();
        self.fetch_tools(context);
        self.tools.awaited(&context.cancel).map_err(|error| self.blame(error))
    }

    /// The tools as the running server has them now, and never as the catalog predicts them.
    pub fn running_tools(&self, live: Live, context: &Context) -> Fetched<Listing> {
        let (server, context) = (&*self.link.server, context.aside());
        let listed = server
            .describe(&context)
            .and_then(|greeting| all_tools(server, &greeting, live.list_tools(), &context));
        let definitions = listed.map_err(|error| self.blame(error))?.items;
        let before = self.tools.latest().and_then(Result::ok);
        let tools = Listing::of_tools(&self.settings.namespace, &definitions, before);
        self.tools.set(tools.clone());
        Ok(tools)
    }

    pub fn prompt(&self, name: &str, context: &Context) -> Result<Option<Arc<Item>>, Error> {
        if matches!(self.prompts.latest(), Some(Err(_))) {
            self.await_tools(context)?;
            self.prompts.expire();
        }
        self.fetch_prompts(context);
        Ok(self.prompts.awaited(&context.cancel).map_err(|error| self.blame(error))?.find(name))
    }

    pub fn call(&self, request: &Request, context: &Context) -> mcp::Outcome {
        self.link.server.call(request, context).map_err(|error| self.blame(error))
    }

    /// Says which server it was.
    fn blame(&self, error: Error) -> Error {
        match error.code {
            Error::UNAVAILABLE => Error { message: format!("{}: {error}", self.name()), ..error },
            _ => error,
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.tools.cancel();
        self.prompts.cancel();
        self.resources.cancel();
        self.templates.cancel();
    }
}
