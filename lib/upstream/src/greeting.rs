//! Opens a channel: finds the server's transport and era, and shakes hands where that is due.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcp::mirror::Mirrors;
use mcp::{
    Cancel, Client, Description, Error, Events, Object, Outcome, Raw, Request, Revision, encode,
    meta, method,
};
use serde_json::{Value, json};

use crate::call::{Call, Stateless, too_late};
use crate::channel::Channel;
use crate::child::Child;
use crate::link::{Failure, Kind, Link};
use crate::log::Log;
use crate::options::Options;
use crate::program::Program;
use crate::remote::{self, Remote};
use crate::{shutdown, tasks};

/// Begins our error for an `initialize` that the server has answered with its own.
pub const REFUSED_OPENING: &str = "the server refused to initialize";
/// Some handshake-era servers ignore a method that they do not know. It counts from their reading it.
const PROBE_PATIENCE: Duration = Duration::from_secs(2);
/// For a server that was only slow, and answers both openings side by side.
const LATE_DISCOVERY_PATIENCE: Duration = Duration::from_secs(1);
/// Nothing tells us when a child reads its input.
const INPUT_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const SSE_FALLBACK_PATIENCE: Duration = Duration::from_secs(10);
/// The members of an answer to `initialize` or `server/discover` that we put there ourselves.
#[rustfmt::skip]
const KNOWN_MEMBERS: [&str; 8] = [
    "protocolVersion", "supportedVersions", "capabilities", "serverInfo", "instructions",
    "resultType", "ttlMs", "cacheScope",
];

#[derive(Clone)]
pub enum Target {
    Child(Arc<dyn Program>),
    Remote(Remote),
}

/// What opening a channel has found out.
pub struct Greeting {
    pub revision: Revision,
    pub description: Arc<Description>,
    without_tasks: Arc<Description>,
    pub is_child: bool,
    pub fell_back_to_sse: bool,
    shared: bool,
}

impl Greeting {
    /// A handshake-era server would show each client that shares it the tasks of the others.
    pub fn passes_tasks(&self, client: &Client) -> bool {
        client.revision == self.revision && (self.revision.is_stateless() || !self.shared)
    }

    pub fn description_for(&self, client: &Client) -> Arc<Description> {
        if self.passes_tasks(client) { &self.description } else { &self.without_tasks }.clone()
    }
}

/// Which era is tried first. A server of both may keep to the first that it hears.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Opening {
    DiscoveryFirst,
    DiscoveryOnly,
    HandshakeFirst,
    HandshakeOnly,
}

/// The revision, with the server's answer.
type Agreed = (Revision, Object);
type Opened = (Arc<Channel>, Greeting);

pub struct Opener<'a> {
    pub target: &'a Target,
    pub options: &'a Options,
    /// The server is addressed as this client would address it.
    pub client: &'a Arc<Client>,
    pub events: &'a Events,
    pub log: &'a Arc<Log>,
    /// Closes whatever has been opened.
    pub abort: &'a Cancel,
    pub deadline: Instant,
}

impl Opener<'_> {
    pub fn greet(&self) -> Result<Opened, Error> {
        let opening = match self.options.revision {
            Some(Revision::STATELESS) => Opening::DiscoveryOnly,
            Some(_) => Opening::HandshakeOnly,
            None if self.client.answers_live() => Opening::HandshakeFirst,
            None => Opening::DiscoveryFirst,
        };
        match self.target {
            Target::Child(program) => self.open_child(&**program, opening),
            Target::Remote(target) if target.legacy_sse => self.open_sse(target, self.deadline),
            Target::Remote(target) => self.open_remote(target, opening),
        }
    }

    fn channel(
        &self,
        connect: impl FnOnce(&Arc<Channel>) -> Result<Arc<dyn Link>, Error>,
    ) -> Result<Arc<Channel>, Error> {
        let (options, client) = (self.options.clone(), self.client.clone());
        let channel = Channel::new(options, client, self.events.clone(), self.log.clone());
        shutdown::register(&channel)?;
        let aborted = Arc::downgrade(&channel);
        self.abort.on_cancel(move || {
            if let Some(channel) = aborted.upgrade() {
                channel.close(Error::unavailable("the start was given up"));
            }
        });
        channel.cause_of_close().map_or(Ok(()), Err)?;
        channel.attach(connect(&channel)?)?;
        Ok(channel)
    }

    fn open_child(&self, program: &dyn Program, opening: Opening) -> Result<Opened, Error> {
        let start = |is_probe| self.channel(|it| Ok(Child::start(program, it, is_probe)?));
        let opened = match self.open(start(opening == Opening::DiscoveryFirst)?, opening) {
            // Some handshake-era servers exit at anything but `initialize`.
            Err(Failure { kind: Kind::Lost, .. })
                if opening == Opening::DiscoveryFirst && Instant::now() < self.deadline =>
            {
                self.open(start(false)?, Opening::HandshakeOnly)
            }
            Err(Failure { kind: Kind::Unknown, .. }) => {
                self.open(start(false)?, Opening::DiscoveryOnly)
            }
            opened => opened,
        };
        opened.map_err(|failure| failure.error)
    }

    fn open_remote(&self, target: &Remote, opening: Opening) -> Result<Opened, Error> {
        let channel = self.channel(|channel| Ok(remote::open_streamable(target, channel)))?;
        self.open(channel, opening).or_else(|failure| match failure.kind {
            Kind::Unknown if self.options.revision.is_none() => {
                let opened = self.open_sse(target, self.soon(SSE_FALLBACK_PATIENCE));
                let (channel, greeting) = opened.map_err(|_| failure.error)?;
                Ok((channel, Greeting { fell_back_to_sse: true, ..greeting }))
            }
            _ => Err(failure.error),
        })
    }

    fn open_sse(&self, target: &Remote, deadline: Instant) -> Result<Opened, Error> {
        let channel = self.channel(|channel| remote::open_sse(target, channel, deadline))?;
        self.open(channel, Opening::HandshakeOnly).map_err(|failure| failure.error)
    }

    fn open(&self, channel: Arc<Channel>, opening: Opening) -> Result<Opened, Failure> {
        match self.agree(&channel, opening) {
            Ok((revision, answer)) => {
                channel.agreed(revision);
                let greeting = self.greeting(revision, answer);
                if let Some(run) = channel.begin_run() {
                    let version = greeting.description.info.text("version");
                    run.greeted(version.map(|it| self.options.masked(&it)).as_deref());
                }
                Ok((channel, greeting))
            }
            Err(failure) => {
                channel.close(failure.error.clone());
                Err(failure)
            }
        }
    }

    fn agree(&self, channel: &Arc<Channel>, opening: Opening) -> Result<Agreed, Failure> {
        match opening {
            Opening::DiscoveryFirst => self.discover_or_initialize(channel),
            Opening::DiscoveryOnly => self.discover(channel)?.ok_or_else(|| Failure {
                kind: Kind::Unfit,
                error: Error::new(Error::UNSUPPORTED_VERSION, "the server needs a handshake"),
            }),
            Opening::HandshakeFirst => match self.initialize(channel) {
                Err(failure) if !is_final(&failure) => self.discover(channel)?.ok_or(failure),
                agreed => agreed,
            },
            Opening::HandshakeOnly => self.initialize(channel),
        }
    }

    fn discover_or_initialize(&self, channel: &Arc<Channel>) -> Result<Agreed, Failure> {
        let discovery = self.start_discovery(channel)?;
        if let Some(answer) = self.await_discovery(channel, &discovery) {
            return self.judge(channel, answer)?.map_or_else(|| self.initialize(channel), Ok);
        }
        let handshake = self.initialize(channel);
        match discovery.poll(self.soon(LATE_DISCOVERY_PATIENCE)).and_then(discovered) {
            None => handshake,
            Some(agreed) if handshake.is_err() => Ok(agreed),
            // The handshake may have tied this process to its era, so another is started.
            Some(_) => Err(Failure {
                kind: Kind::Unknown,
                error: Error::unavailable("the server was greeted in both eras"),
            }),
        }
    }

    /// `None` means that the server seems to ignore it.
    fn await_discovery(
        &self,
        channel: &Channel,
        discovery: &Call,
    ) -> Option<Result<Outcome, Failure>> {
        let link = channel.link();
        if link.as_ref().is_ok_and(|link| link.has_streams()) {
            return discovery.poll(self.deadline);
        }
        while link.as_ref().is_ok_and(|it| it.has_unread_input()) && Instant::now() < self.deadline
        {
            if let Some(answer) = discovery.poll(self.soon(INPUT_CHECK_INTERVAL)) {
                return Some(answer);
            }
        }
        discovery.poll(self.soon(PROBE_PATIENCE))
    }

    /// `None` means that the server is not of the stateless era.
    fn discover(&self, channel: &Arc<Channel>) -> Result<Option<Agreed>, Failure> {
        let answer = self.start_discovery(channel)?.poll(self.deadline);
        answer.map_or(Ok(None), |answer| self.judge(channel, answer))
    }

    fn judge(
        &self,
        channel: &Arc<Channel>,
        answer: Result<Outcome, Failure>,
    ) -> Result<Option<Agreed>, Failure> {
        match answer {
            Err(failure) if is_final(&failure) => Err(failure),
            Ok(Err(error))
                if error.code == Error::UNSUPPORTED_VERSION
                    && error.detail("supported").is_some_and(includes_stateless) =>
            {
                Ok(self.start_discovery(channel)?.poll(self.deadline).and_then(discovered))
            }
            answer => Ok(discovered(answer)),
        }
    }

    fn start_discovery(&self, channel: &Arc<Channel>) -> Result<Call, Failure> {
        let request = Request::new(method::DISCOVER, Object::new());
        let era = Stateless {
            meta: stateless_meta(self.options, self.client),
            headers: Mirrors::default().headers(&request),
            retry: Object::new(),
        };
        Call::ours(channel, &request, Some(era)).map_err(|failure| Failure::lost(failure.error))
    }

    fn soon(&self, patience: Duration) -> Instant {
        self.deadline.min(Instant::now() + patience)
    }

    fn initialize(&self, channel: &Arc<Channel>) -> Result<Agreed, Failure> {
        let Opener { options, client, .. } = self;
        let wanted = options.revision.unwrap_or(client.revision.min(Revision::LAST_HANDSHAKE));
        let params = (client.greeting.clone())
            .with("protocolVersion", wanted.name())
            .with("capabilities", &capabilities_for(client, wanted))
            .with("clientInfo", &client_info(options, client));
        let call = Call::ours(channel, &Request::new(method::INITIALIZE, params), None);
        let call = call.map_err(|failure| Failure::lost(failure.error))?;
        let refused = |kind, reason: String| Failure {
            kind,
            error: Error::unavailable(options.masked(&reason)),
        };
        let answer = call.poll(self.deadline).unwrap_or_else(|| {
            let (late, limit) = (too_late(method::INITIALIZE), options.start_timeout);
            Err(refused(Kind::Lost, format!("{late} ({limit:?}){}", self.log.quote())))
        })?;
        let result =
            answer.map_err(|error| refused(Kind::Unfit, format!("{REFUSED_OPENING}: {error}")))?;
        let version = result.get::<String>("protocolVersion").unwrap_or_default();
        let revision = Revision::parse(&version).ok_or_else(|| {
            refused(Kind::Unfit, format!("the server speaks an unknown revision, `{version}`"))
        })?;
        let revision = revision.min(Revision::LAST_HANDSHAKE);

        let link = channel.link().map_err(Failure::lost)?;
        link.agreed(revision);
        link.send(encode::notification(&Request::new(method::INITIALIZED, Object::new())))
            .map_err(Failure::lost)?;
        if options.listen {
            link.listen();
        }
        Ok((revision, result))
    }

    fn greeting(&self, revision: Revision, mut answer: Object) -> Greeting {
        let in_meta = answer.object(meta::META).and_then(|meta| meta.get(meta::SERVER_INFO));
        let unnamed = || Object::new().with("name", &self.options.name).with("version", "unknown");
        let info = in_meta.or_else(|| answer.get("serverInfo")).unwrap_or_else(unnamed);
        let capabilities = answer.object("capabilities").unwrap_or_default();
        let instructions: Option<String> = answer.get("instructions");
        for member in KNOWN_MEMBERS {
            answer.remove(member);
        }
        answer.edit(meta::META, |meta| drop(meta.remove(meta::SERVER_INFO)));
        let described = |capabilities: &Object| {
            Arc::new(Description {
                info: info.clone(),
                capabilities: serde_json::to_value(capabilities).unwrap_or(Value::Null),
                instructions: instructions.clone(),
                extra: answer.clone(),
            })
        };
        Greeting {
            revision,
            description: described(&capabilities),
            without_tasks: described(&tasks::without(&capabilities)),
            is_child: matches!(self.target, Target::Child(_)),
            fell_back_to_sse: false,
            shared: self.options.shared,
        }
    }
}

fn discovered(answer: Result<Outcome, Failure>) -> Option<Agreed> {
    let result = answer.ok()?.ok()?;
    includes_stateless(result.get("supportedVersions")?).then_some((Revision::STATELESS, result))
}

/// Whether a failure has nothing to do with the era, so that trying the other is of no use.
fn is_final(failure: &Failure) -> bool {
    matches!(failure.kind, Kind::Lost | Kind::Status(401 | 403 | 429))
}

fn includes_stateless(versions: Vec<String>) -> bool {
    versions.iter().any(|version| version == Revision::STATELESS.name())
}

/// The reserved keys of a stateless request from this client.
pub fn stateless_meta(options: &Options, client: &Client) -> Object {
    Object::new()
        .with(meta::VERSION, Revision::STATELESS.name())
        .with(meta::CLIENT_CAPABILITIES, &capabilities_for(client, Revision::STATELESS))
        .with(meta::CLIENT_INFO, &client_info(options, client))
}

fn capabilities_for(client: &Client, revision: Revision) -> Cow<'_, Object> {
    match client.revision == revision {
        true => Cow::Borrowed(&client.capabilities),
        false => tasks::without(&client.capabilities),
    }
}

fn client_info<'a>(options: &Options, client: &'a Client) -> Cow<'a, Raw> {
    match (options.client_name, &client.info) {
        (None, Some(info)) => Cow::Borrowed(info),
        (name, _) => {
            let (name, version) = (name.unwrap_or("wmcp"), env!("CARGO_PKG_VERSION"));
            Cow::Owned(mcp::raw(&json!({ "name": name, "version": version })))
        }
    }
}
