//! One server made of many: `wmcp serve --all`, and `/@all` on the gateway.

mod arguments;
mod client;
mod fetch;
mod given;
mod hang;
mod index;
mod instructions;
mod listing;
mod member;
mod members;
mod membership;
mod options;
mod policy;
mod ranker;
mod resources;
mod roots;
mod search;
mod tools;
mod uris;
mod validation;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use config::Expose;
use gateway::{Caller, ClientKind, Endpoint, Refusal, Registry};
use mcp::sync::Lock;
use mcp::{
    Client, Context, Description, Error, Events, Object, OpenStream, Outcome, Request, Server,
    method, page,
};

pub use listing::Item;
use member::Member;
use members::Members;
use membership::Membership;
pub use options::Options;
use resources::{RESOURCES, Resources, TEMPLATES};
pub use search::{DEFAULT_LIMIT, summary};
pub use tools::Tools;

/// Claude Code takes a slow answer to its first `server/discover` for an older server, and starts
/// again with `initialize`. It gets the instructions of slower servers when it asks once more.
const PROBE_PATIENCE: Duration = Duration::from_secs(1);

/// For an endpoint that is named `@all` or `@PROFILE`.
pub fn open(
    registry: &Arc<Registry>,
    endpoint: &Endpoint,
    caller: Caller,
) -> Result<Arc<dyn Server>, Refusal> {
    let expose = endpoint.expose.as_deref().map(str::parse).transpose();
    let options = Options {
        profile: endpoint.name.strip_prefix('@').filter(|name| *name != "all").map(str::to_owned),
        agent: endpoint.agent.clone(),
        client: endpoint.client.clone(),
        expose: expose.map_err(|fault| Refusal::Invalid(format!("`expose` {fault}")))?,
        folder: endpoint.project.clone(),
        ..Options::default()
    };
    let is_unnamed = matches!(caller.kind, ClientKind::Unnamed);
    let hub = Hub::logged(registry, options, caller)?;
    if is_unnamed { Err(Refusal::needs_name()) } else { Ok(hub) }
}

/// For the one client on stdio. Starts nothing.
pub fn serve(registry: &Arc<Registry>, options: Options) -> Result<Arc<dyn Server>, Refusal> {
    let caller = Caller::new(ClientKind::Session);
    Hub::logged(registry, options, caller)
}

pub struct Hub {
    membership: Arc<Membership>,
    index: index::Latest,
    resources: Resources,
    was_called: AtomicBool,
    /// The client that was greeted first, or the latest that sent `initialize`.
    client: Mutex<Option<u64>>,
}

impl Hub {
    /// Starts nothing.
    pub fn for_one_client(registry: &Arc<Registry>, options: Options) -> Result<Hub, Refusal> {
        let caller = Caller::new(ClientKind::Session);
        Hub::new(registry, options, caller)
    }

    fn logged(
        registry: &Arc<Registry>,
        options: Options,
        caller: Caller,
    ) -> Result<Arc<dyn Server>, Refusal> {
        let name = format!("@{}", options.profile.as_deref().unwrap_or("all"));
        let (agent, client) = (options.agent.clone(), options.client.clone());
        let endpoint = Endpoint { name, agent, client, ..Endpoint::default() };
        let config = registry.config(options.folder.as_deref())?;
        let hub = Arc::new(Hub::new(registry, options, caller)?);
        Ok(gateway::wrap_undefined(hub, config, &endpoint, None))
    }

    fn new(registry: &Arc<Registry>, options: Options, caller: Caller) -> Result<Hub, Refusal> {
        let membership = Membership::new(registry, options, caller)?;
        let (index, resources, was_called, client) = Default::default();
        Ok(Hub { membership, index, resources, was_called, client })
    }

    /// The members' tools, whichever way the hub exposes them.
    pub fn tools<'a>(&'a self, context: &'a Context) -> Tools<'a> {
        let (members, context) = (self.membership.now(), client::as_members_see(context));
        Tools { members, context, index: &self.index, resources: &self.resources }
    }

    /// An agent may probe statelessly and then open a session. What the servers told the probe does
    /// not hold for the session.
    fn note_client(&self, client: &Client) {
        let mut known = self.client.locked();
        if *known.get_or_insert(client.id) != client.id && client.answers_live() {
            *known = Some(client.id);
            self.was_called.store(false, Relaxed);
            self.membership.start_over();
        }
    }

    fn list_prompts(members: &Members, request: &Request, context: &Context) -> Outcome {
        for member in &members.all {
            member.fetch_prompts(context);
        }
        let listings: Vec<_> =
            members.all.iter().flat_map(|it| it.prompts.in_time()?.ok()).collect();
        let prompts = listings.iter().flat_map(|it| &it.items).map(|prompt| &prompt.definition);
        page::of("prompts", &Vec::from_iter(prompts), request)
    }

    /// The member that has a prompt, and its own name for it.
    fn prompt<'a>(
        members: &'a Members,
        name: &str,
        context: &Context,
    ) -> Result<(&'a Member, String), Error> {
        let unknown = || Error::invalid_params(format!("unknown prompt: {name}"));
        let member = members.owner_of(name)?.ok_or_else(unknown)?;
        let prompt = member.prompt(name, context)?;
        Ok((member, prompt.ok_or_else(unknown)?.original.clone()))
    }

    fn complete(&self, members: &Members, request: &Request, context: &Context) -> Outcome {
        let reference = request.params.object("ref").unwrap_or_default();
        let ask = |member: &Member, key: &'static str, value: &str| {
            let params = request.params.clone().with("ref", &reference.clone().with(key, value));
            match member.call(&Request::new(method::COMPLETE, params), context) {
                // The hub has declared completions for all its members.
                Err(error) if error.code == Error::METHOD_NOT_FOUND => {
                    Ok(Object::new().with("completion", &serde_json::json!({ "values": [] })))
                }
                outcome => outcome,
            }
        };
        if let Some(uri) = reference.get::<String>("uri") {
            let resources = &self.resources;
            return resources.ask_owner(&members.all, &uri, context, |it, uri| ask(it, "uri", uri));
        }
        let name: Option<String> = reference.get("name");
        let name = name.ok_or_else(|| Error::invalid_params("`ref` needs a `name` or a `uri`"))?;
        let (member, original) = Hub::prompt(members, &name, context)?;
        ask(member, "name", &original)
    }
}

impl Server for Hub {
    fn describe(&self, context: &Context) -> Result<Arc<Description>, Error> {
        let is_probe = self.client.locked().is_none() && !context.client.answers_live();
        let limit = is_probe.then(|| Instant::now() + PROBE_PATIENCE);
        self.note_client(&context.client);
        let members = self.membership.now();
        // Every stateless call asks this too, and must not wait for the other members.
        if !self.was_called.load(Relaxed) {
            let context = client::as_members_see(context);
            for member in &members.all {
                member.fetch_tools(&context);
            }
            for member in &members.all {
                member.await_greeting(limit);
            }
        }
        Ok(Arc::new(members.description()))
    }

    fn call(&self, request: &Request, context: &Context) -> Outcome {
        self.was_called.store(true, Relaxed);
        self.membership.follow_root(request, &context.client)?;
        let tools = self.tools(context);
        let (members, resources, context) = (&*tools.members, &self.resources, &*tools.context);
        match (&*request.method, members.expose) {
            (method::LIST_TOOLS, Expose::Flat) => {
                let all = tools.all();
                page::of("tools", &Vec::from_iter(all.iter().map(|it| &it.definition)), request)
            }
            (method::LIST_TOOLS, Expose::Search) => {
                // So that servers which had no catalog have one by the time that the agent is open.
                tools.prepare_search();
                page::of("tools", &search::definitions(members), request)
            }
            (method::CALL_TOOL, Expose::Flat) => {
                let (member, tool) = tools.find(&request.text("name")?)?;
                tools.run(member, &tool, request.params.clone())
            }
            (method::CALL_TOOL, Expose::Search) => search::answer(&tools, request),
            (method::LIST_PROMPTS, _) => Hub::list_prompts(members, request, context),
            (method::GET_PROMPT, _) => {
                let (member, name) = Hub::prompt(members, &request.text("name")?, context)?;
                let params = request.params.clone().with("name", &name);
                member.call(&Request::new(method::GET_PROMPT, params), context)
            }
            (method::LIST_RESOURCES, _) => RESOURCES.list(&members.all, request, context),
            (method::LIST_TEMPLATES, _) => TEMPLATES.list(&members.all, request, context),
            (method::READ_RESOURCE, _) => resources.read(&members.all, request, context),
            (method::SUBSCRIBE, _) => resources.subscribe(&members.all, request, context),
            (method::UNSUBSCRIBE, _) => resources.unsubscribe(&members.all, request, context),
            (method::COMPLETE, _) => self.complete(members, request, context),
            (other, _) => Err(Error::method_not_found(other)),
        }
    }

    fn events(&self) -> &Events {
        &self.membership.events
    }

    fn notify(&self, notification: &Request, from: &Client) {
        // Nothing says which member any other is meant for.
        let for_all = [method::ROOTS_CHANGED, method::SET_LOG_LEVEL, method::PROGRESS];
        if !for_all.contains(&&*notification.method) {
            return;
        }
        if let Some(root) = &self.membership.root
            && notification.method == method::ROOTS_CHANGED
        {
            root.forget();
        }
        for member in &self.membership.now().all {
            member.link.server.notify(notification, from);
        }
    }

    fn open_stream(&self) -> Option<OpenStream> {
        Some(self.membership.caller.presence.open_stream())
    }
}
