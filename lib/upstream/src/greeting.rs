//! Opens a connection: finds the server's transport and era, and shakes hands where that is due.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mcp::mirror::Mirrors;
use mcp::{
    Client, Context, Description, Error, Object, Outcome, Raw, Request, Revision, encode, meta,
    method,
};
use serde_json::{Value, json};

use crate::call::{Call, Stateless, too_late};
use crate::child::Child;
use crate::home::Home;
use crate::link::{Failure, Kind};
use crate::router::Router;
use crate::{Target, remote};

/// Some handshake-era servers ignore a method that they do not know.
const PROBE_PATIENCE: Duration = Duration::from_secs(3);
const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

pub struct Greeting {
    pub router: Arc<Router>,
    pub revision: Revision,
    pub description: Arc<Description>,
}

pub fn greet(home: &Arc<Home>) -> Result<Greeting, Error> {
    let opener = Opener { home, deadline: Instant::now() + home.options.start_timeout };
    let probe = home.options.revision.is_none();
    match &home.target {
        Target::Child(command) => {
            let start = || Router::open(home, |router| Ok(Child::start(command(), router)?));
            // Some handshake-era servers exit at anything but `initialize`.
            match opener.open(start()?, probe) {
                Err(failure)
                    if probe && failure.kind == Kind::Lost && Instant::now() < opener.deadline =>
                {
                    opener.open(start()?, false)
                }
                greeting => greeting,
            }
            .map_err(|failure| failure.error)
        }
        Target::Remote(target) => {
            let over_sse = || {
                let router =
                    Router::open(home, |router| remote::open_sse(target, router, opener.deadline))?;
                opener.open(router, false).map_err(|failure| failure.error)
            };
            if target.legacy_sse {
                return over_sse();
            }
            match opener.open(
                Router::open(home, |router| Ok(remote::open_streamable(target, router)))?,
                probe,
            ) {
                Err(failure) if probe && failure.kind == Kind::Unknown => {
                    over_sse().map_err(|_| failure.error)
                }
                greeting => greeting.map_err(|failure| failure.error),
            }
        }
    }
}

struct Opener<'a> {
    home: &'a Arc<Home>,
    deadline: Instant,
}

impl Opener<'_> {
    fn open(&self, router: Arc<Router>, probe: bool) -> Result<Greeting, Failure> {
        let agreed = if probe { self.probe(&router) } else { self.initialize(&router) };
        match agreed {
            Ok((revision, description)) => {
                router.agreed(revision);
                Ok(Greeting { router, revision, description: Arc::new(description) })
            }
            Err(failure) => {
                router.close(failure.error.clone());
                Err(failure)
            }
        }
    }

    fn probe(&self, router: &Arc<Router>) -> Result<(Revision, Description), Failure> {
        let has_streams = router.link().is_ok_and(|link| link.has_streams());
        let patience = if has_streams {
            self.deadline
        } else {
            self.deadline.min(Instant::now() + PROBE_PATIENCE)
        };
        let mut discovery = self.discover(router)?;
        let mut answer = discovery.poll(Some(patience));
        if let Some(Ok(Err(error))) = &answer
            && error.code == Error::UNSUPPORTED_VERSION
            && error.detail("supported").is_some_and(includes_stateless)
        {
            discovery = self.discover(router)?;
            answer = discovery.poll(Some(self.deadline));
        }
        let discovered = |answer: Option<Result<Outcome, Failure>>| {
            let result = answer?
                .ok()?
                .ok()
                .filter(|result| result.get("supportedVersions").is_some_and(includes_stateless))?;

            Some((Revision::STATELESS, self.description(&result)))
        };
        match answer {
            Some(Err(failure))
                if matches!(failure.kind, Kind::Lost | Kind::Status(401 | 403 | 429)) =>
            {
                Err(failure)
            }
            // It may only be slow to start, and then refuse the handshake.
            None => self.initialize(router).or_else(|failure| {
                discovered(discovery.poll(Some(patience_after(self.deadline)))).ok_or(failure)
            }),
            answer => discovered(answer).map_or_else(|| self.initialize(router), Ok),
        }
    }

    fn discover(&self, router: &Arc<Router>) -> Result<Call, Failure> {
        let request = Request::new(method::DISCOVER, Object::new());
        let era = Stateless {
            meta: stateless_meta(self.home, &self.home.spokesman()),
            headers: Mirrors::default().headers(&request),
        };
        Call::start(router, &request, &Context::detached(), Some(era))
            .map_err(|failure| Failure::lost(failure.error))
    }

    fn initialize(&self, router: &Arc<Router>) -> Result<(Revision, Description), Failure> {
        let client = self.home.spokesman();
        let params = Object::new()
            .with(
                "protocolVersion",
                self.home.options.revision.unwrap_or(Revision::LAST_HANDSHAKE).name(),
            )
            .with("capabilities", &capabilities(&client))
            .with("clientInfo", &client_info(self.home, &client));
        let call = Call::start(
            router,
            &Request::new(method::INITIALIZE, params),
            &Context::detached(),
            None,
        );
        let call = call.map_err(|failure| Failure::lost(failure.error))?;
        let refused =
            |reason: String| Failure::lost(Error::unavailable(self.home.options.masked(&reason)));
        let answer = call.poll(Some(self.deadline)).unwrap_or_else(|| {
            let words = router.link().map(|link| link.last_words()).unwrap_or_default();
            Err(refused(format!("{}{words}", too_late(method::INITIALIZE))))
        })?;
        let result = answer
            .map_err(|error| refused(format!("the server refused to initialize: {error}")))?;
        let version = result.get::<String>("protocolVersion").unwrap_or_default();
        let revision =
            Revision::parse(&version).map(|revision| revision.min(Revision::LAST_HANDSHAKE));
        let revision = revision.ok_or_else(|| {
            refused(format!("the server speaks an unknown revision, `{version}`"))
        })?;

        let link = router.link().map_err(Failure::lost)?;
        link.agreed(revision);
        link.send(encode::notification(&Request::new(method::INITIALIZED, Object::new())))
            .map_err(Failure::lost)?;
        if self.home.options.listen {
            link.listen();
        }
        Ok((revision, self.description(&result)))
    }

    fn description(&self, result: &Object) -> Description {
        let in_meta = result.get::<Object>(meta::META).and_then(|meta| meta.get(meta::SERVER_INFO));
        let unnamed =
            || Object::new().with("name", &self.home.options.name).with("version", "unknown");
        let capabilities = result.get("capabilities").unwrap_or_default();
        Description {
            info: in_meta.or_else(|| result.get("serverInfo")).unwrap_or_else(unnamed),
            capabilities: serde_json::to_value(without_tasks(capabilities)).unwrap_or(Value::Null),
            instructions: result.get("instructions"),
        }
    }
}

fn patience_after(deadline: Instant) -> Instant {
    deadline.min(Instant::now() + Duration::from_millis(500))
}

fn includes_stateless(versions: Vec<String>) -> bool {
    versions.iter().any(|version| version == Revision::STATELESS.name())
}

/// The reserved keys of a stateless request from this client.
pub fn stateless_meta(home: &Home, client: &Client) -> Object {
    Object::new()
        .with(meta::VERSION, Revision::STATELESS.name())
        .with(meta::CLIENT_CAPABILITIES, &capabilities(client))
        .with(meta::CLIENT_INFO, &client_info(home, client))
}

fn client_info(home: &Home, client: &Client) -> Raw {
    let ours = |name| mcp::raw(&json!({ "name": name, "version": env!("CARGO_PKG_VERSION") }));
    home.options
        .client_name
        .map(ours)
        .or_else(|| client.info.clone())
        .unwrap_or_else(|| ours("wmcp"))
}

fn capabilities(client: &Client) -> Object {
    without_tasks(client.capabilities.clone())
}

/// Tasks differ between the eras beyond translation, so neither side is told of them.
fn without_tasks(mut capabilities: Object) -> Object {
    capabilities.remove("tasks");
    capabilities.edit("extensions", |extensions| drop(extensions.remove(TASKS_EXTENSION)));
    capabilities
}
