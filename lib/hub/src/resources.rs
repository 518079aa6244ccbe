//! Lists the members' resources as one, and finds whose a URI is.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use gateway::lists::{self, List};
use mcp::sync::Lock;
use mcp::{Context, Error, Object, Outcome, Raw, Request, method, page};

use crate::fetch::Fetch;
use crate::member::Member;
use crate::uris;

/// Past this many, the links that tools have returned are forgotten.
const MAX_LINKS: usize = 10_000;
const MAX_LINK_BYTES: usize = 2048;

/// Resources, or their templates.
pub struct Kind {
    list: &'static List,
    uri_key: &'static str,
    of: fn(&Member) -> &Fetch<Vec<Raw>>,
}

pub const RESOURCES: Kind =
    Kind { list: &lists::RESOURCES, uri_key: "uri", of: |it| &it.resources };
pub const TEMPLATES: Kind =
    Kind { list: &lists::TEMPLATES, uri_key: "uriTemplate", of: |it| &it.templates };

type Members = [Arc<Member>];

impl Kind {
    pub fn list(&self, members: &Members, request: &Request, context: &Context) -> Outcome {
        if request.params.get::<String>("cursor").is_none() {
            gather(&[self], members, context);
        }
        let known = self.known(members);
        let mut owners: HashMap<&str, Vec<&str>> = HashMap::new();
        for (member, uri, _) in &known {
            owners.entry(uri).or_default().push(member.name());
        }
        let spelled = |(member, uri, item): &(&Arc<Member>, String, Object)| match owners[&**uri]
            .iter()
            .all(|owner| *owner == member.name())
        {
            true => item.clone(),
            false => item.clone().with(self.uri_key, &uris::qualified(member.prefix(), uri)),
        };
        page::of(self.list.key, &Vec::from_iter(known.iter().map(spelled)), request)
    }

    fn known<'a>(&self, members: &'a Members) -> Vec<(&'a Arc<Member>, String, Object)> {
        let mut known = Vec::new();
        for member in members {
            let Some(Ok(items)) = (self.of)(member).latest() else { continue };
            for item in items.iter().flat_map(|it| serde_json::from_str::<Object>(it.get())) {
                known.extend(item.get(self.uri_key).map(|uri| (member, uri, item)));
            }
        }
        known
    }
}

/// Asks every member at once, and waits for those that answer in time.
fn gather(kinds: &[&Kind], members: &Members, context: &Context) {
    let lists = kinds.iter().flat_map(|kind| members.iter().map(move |member| (kind, member)));
    for (kind, member) in lists.clone() {
        member.fetch_resources((kind.of)(member), kind.list, context);
    }
    for (kind, member) in lists {
        (kind.of)(member).in_time();
    }
}

#[derive(Default)]
pub struct Resources {
    /// For each URI in a tool's result, the server that returned it last.
    links: Mutex<HashMap<String, String>>,
    /// The servers that the client has called, the latest first.
    called: Mutex<Vec<String>>,
}

impl Resources {
    /// A tool may name a resource that is in no list.
    pub fn note_result(&self, member: &Member, result: &Object) {
        let mut called = self.called.locked();
        if called.first().is_none_or(|name| name != member.name()) {
            called.retain(|name| *name != member.name());
            called.insert(0, member.name().into());
        }
        drop(called);
        if !result.may_mention("content", "resource_link") {
            return;
        }
        let content: Vec<Object> = result.get("content").unwrap_or_default();
        let mut links = self.links.locked();
        for uri in content.iter().filter_map(|item| item.get::<String>("uri")) {
            if links.len() >= MAX_LINKS {
                links.clear();
            }
            if uri.len() <= MAX_LINK_BYTES {
                links.insert(uri, member.name().into());
            }
        }
    }

    pub fn read(&self, members: &Members, request: &Request, context: &Context) -> Outcome {
        let spelling = request.text("uri")?;
        self.ask_owner(members, &spelling, context, |member, uri| {
            let params = request.params.clone().with("uri", uri);
            let mut result = member.call(&Request::new(&request.method, params), context)?;
            if uri != spelling {
                let mut contents: Vec<Object> = result.get("contents").unwrap_or_default();
                for content in &mut contents {
                    let uri = content.get::<String>("uri").unwrap_or_default();
                    content.set("uri", &uris::qualified(member.prefix(), &uri));
                }
                result.set("contents", &contents);
            }
            Ok(result)
        })
    }

    pub fn subscribe(&self, members: &Members, request: &Request, context: &Context) -> Outcome {
        let spelling = request.text("uri")?;
        self.ask_owner(members, &spelling, context, |member, uri| {
            // Recorded first, since a server may send an update before it replies.
            member.link.subscriptions.locked().insert(spelling.clone());
            let params = request.params.clone().with("uri", uri);
            let outcome = member.call(&Request::new(method::SUBSCRIBE, params), context);
            if outcome.is_err() {
                member.link.subscriptions.locked().remove(&spelling);
            }
            outcome
        })
    }

    pub fn unsubscribe(&self, members: &Members, request: &Request, context: &Context) -> Outcome {
        let spelling = request.text("uri")?;
        for member in members {
            if member.link.subscriptions.locked().remove(&spelling) {
                let params = Object::new().with("uri", uris::original(member.prefix(), &spelling));
                member.call(&Request::new(method::UNSUBSCRIBE, params), context)?;
            }
        }
        Ok(Object::new())
    }

    /// Gives `ask` the member that has this resource or template, and the member's own spelling.
    pub fn ask_owner(
        &self,
        members: &Members,
        spelling: &str,
        context: &Context,
        ask: impl Fn(&Member, &str) -> Outcome,
    ) -> Outcome {
        let linked = self.links.locked().get(spelling).cloned();
        let is_named = |member: &&Arc<Member>| match &linked {
            Some(name) => name == member.name(),
            None => uris::original(member.prefix(), spelling) != spelling,
        };
        // A scheme such as `git+ssh` only looks qualified, so what is listed comes first.
        let mut owners = listing(members, spelling);
        if let Some(member) = members.iter().find(is_named) {
            if linked.is_some() {
                return ask(member, spelling);
            } else if owners.is_empty() {
                return ask(member, uris::original(member.prefix(), spelling));
            }
        }
        if owners.is_empty() {
            gather(&[&RESOURCES, &TEMPLATES], members, context);
            owners = listing(members, spelling);
        }
        match &owners[..] {
            [] => self.ask_called(members, spelling, ask),
            [owner] => ask(owner, spelling),
            several => {
                let choices = several.iter().map(|it| uris::qualified(it.prefix(), spelling));
                let choices = Vec::from_iter(choices).join(", ");
                Err(Error::invalid_params(format!(
                    "several servers have it; ask for one of {choices}"
                )))
            }
        }
    }

    /// A URI that is in no list can only have come from a server that was called, or from the only
    /// one that has resources. No other learns of it.
    fn ask_called(
        &self,
        members: &Members,
        uri: &str,
        ask: impl Fn(&Member, &str) -> Outcome,
    ) -> Outcome {
        let has_resources = |member: &&Arc<Member>| {
            member.greeting().is_some_and(|it| it.capabilities.get("resources").is_some())
        };
        let mut candidates: Vec<_> = members.iter().filter(has_resources).collect();
        if candidates.len() > 1 {
            let called = self.called.locked();
            let by_name = |name: &String| candidates.iter().find(|it| it.name() == name).copied();
            candidates = called.iter().filter_map(by_name).collect();
        }
        let mut outcome = Err(Error::resource_not_found(uri));
        for member in candidates {
            outcome = ask(member, uri);
            if !outcome.as_ref().is_err_and(|error| error.needs.is_none()) {
                break;
            }
        }
        outcome
    }
}

/// The members that are known to list a URI, or else those with the template that fits it best.
fn listing<'a>(members: &'a Members, uri: &str) -> Vec<&'a Arc<Member>> {
    let is_listed = |member: &&Arc<Member>| {
        let Some(Ok(items)) = member.resources.latest() else { return false };
        let mut items = items.iter().flat_map(|it| serde_json::from_str::<Object>(it.get()));
        items.any(|item| item.get::<String>("uri").is_some_and(|it| it == uri))
    };
    let mut owners: Vec<_> = members.iter().filter(is_listed).collect();
    if owners.is_empty() {
        let templates = TEMPLATES.known(members).into_iter();
        let fits: Vec<_> = templates.map(|(member, it, _)| (member, uris::fit(&it, uri))).collect();
        let best = fits.iter().filter_map(|(_, fit)| *fit).max();
        owners.extend(fits.iter().filter(|(_, fit)| fit.is_some() && *fit == best).map(|it| it.0));
        owners.dedup_by(|one, other| one.name() == other.name());
    }
    owners
}
