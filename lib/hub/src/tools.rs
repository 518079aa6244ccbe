//! The members' tools as one set: listed, searched, found by name and run.

use std::borrow::Cow;
use std::sync::Arc;

use gateway::catalog::Live;
use mcp::{Context, Error, Object, Outcome, Request, method, threads};

use crate::index::{self, Index};
use crate::listing::{Item, Listing};
use crate::member::Member;
use crate::members::Members;
use crate::resources::Resources;

const MAX_SUGGESTIONS: usize = 5;

/// For one request.
pub struct Tools<'a> {
    pub(crate) members: Arc<Members>,
    pub(crate) context: Cow<'a, Context>,
    pub(crate) index: &'a index::Latest,
    pub(crate) resources: &'a Resources,
}

impl Tools<'_> {
    /// Those of the servers that answer in time.
    pub fn all(&self) -> Vec<Arc<Item>> {
        self.listings().iter().flat_map(|listing| &listing.items).cloned().collect()
    }

    /// Waits for the lists, and indexes them while the model has yet to ask. If no thread can be
    /// had, the first search does that.
    pub(crate) fn prepare_search(&self) {
        let (index, listings) = (self.index.clone(), self.listings());
        _ = threads::spawn("index", move || drop(index.of(&listings)));
    }

    /// The best first. Among one server's tools, it waits for no other.
    pub fn search(
        &self,
        query: &str,
        server: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Arc<Item>>, Error> {
        let index = match server {
            Some(name) => {
                Arc::new(Index::new(&[self.members.named(name)?.await_tools(&self.context)?]))
            }
            None => self.index.of(&self.listings()),
        };
        Ok(index.search(query).take(limit).cloned().collect())
    }

    /// As it is listed now. Waits for the tool's own server, and for no other.
    pub(crate) fn find_listed(&self, name: &str) -> Result<Arc<Item>, Error> {
        let listing = self.owner_of(name)?.await_tools(&self.context)?;
        listing.find(name).ok_or_else(|| self.unknown(name))
    }

    /// For a call. A name that the listing lacks is looked for in the running server's.
    pub(crate) fn find(&self, name: &str) -> Result<(&Member, Arc<Item>), Error> {
        let member = self.owner_of(name)?;
        let listing = match member.tools.latest() {
            Some(Ok(listing)) if self.is_resumed() || !member.tools.is_stale() => listing,
            _ => member.await_tools(&self.context)?,
        };
        match self.permitted(member, &listing, name)? {
            Some(tool) => Ok((member, tool)),
            None => Ok((member, self.find_live(member, name, Live::Repeat)?)),
        }
    }

    /// Whether the call goes on with its client's input. Its server may be unable to list meanwhile.
    pub(crate) fn is_resumed(&self) -> bool {
        self.context.retry.state.is_some()
    }

    /// As the running server has it now.
    pub(crate) fn find_running(&self, member: &Member, name: &str) -> Result<Arc<Item>, Error> {
        self.find_live(member, name, Live::Ask)
    }

    fn find_live(&self, member: &Member, name: &str, live: Live) -> Result<Arc<Item>, Error> {
        let listing = member.running_tools(live, &self.context)?;
        if let Some(tool) = self.permitted(member, &listing, name)? {
            return Ok(tool);
        }
        let own_name = &name[member.prefix().len() + 1..];
        if member.settings.written.as_ref().is_some_and(|it| !it.allows_tool(own_name)) {
            activity::refuse(member.name(), own_name, "`tools` or `deny_tools` leaves it out");
        }
        Err(self.unknown(name))
    }

    /// `params` are those of `tools/call`, under any name.
    pub(crate) fn run(&self, member: &Member, tool: &Item, mut params: Object) -> Outcome {
        // The hub has not declared tasks, so such a call is run as any other.
        params.remove("task");
        let request = Request::new(method::CALL_TOOL, params.with("name", &tool.original));
        let result = member.call(&request, &self.context)?;
        self.resources.note_result(member, &result);
        Ok(result)
    }

    fn owner_of(&self, name: &str) -> Result<&Member, Error> {
        self.members.owner_of(name)?.map(Arc::as_ref).ok_or_else(|| self.unknown(name))
    }

    fn permitted(
        &self,
        member: &Member,
        listing: &Listing,
        name: &str,
    ) -> Result<Option<Arc<Item>>, Error> {
        let Some((original, rule)) = listing.denied.get(name) else {
            return Ok(listing.find(name));
        };
        let cause = format!("{rule} denies it");
        activity::refuse(member.name(), original, &cause);
        Err(Error::invalid_params(format!("{name} was not run: {cause}")))
    }

    fn unknown(&self, name: &str) -> Error {
        let mut error = Error::unknown_tool(name);
        let index = self.index.of(&self.listings());
        let nearest = index.nearest(name, MAX_SUGGESTIONS);
        if !nearest.is_empty() {
            error.message += &format!("; the nearest are {}", nearest.join(", "));
        }
        error
    }

    fn listings(&self) -> Vec<Arc<Listing>> {
        for member in &self.members.all {
            member.fetch_tools(&self.context);
        }
        self.members.all.iter().filter_map(|member| member.tools.in_time()?.ok()).collect()
    }
}
