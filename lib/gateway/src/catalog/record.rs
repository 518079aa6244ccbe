//! What is remembered of one start of a server.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mcp::{Context, Description, Error, Object, Outcome, Raw, Request, Server, meta, method, page};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lists::{LISTS, List, TOOLS};

/// What a server has said to a request for one of its lists.
#[derive(Clone, Serialize, Deserialize)]
pub enum Answer {
    /// All pages as one result.
    Whole(Object),
    NoSuchMethod,
    /// Resources come and go by themselves, so only an empty list of them is worth keeping.
    Volatile,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub description: Description,
    /// By method.
    pub answers: BTreeMap<String, Answer>,
    /// Changes when the program's files do.
    pub program: String,
    /// The latest folders in which a child has said all this.
    pub folders: Vec<PathBuf>,
    /// Whether this start differed from the one before it, or changed before any call.
    pub differed: bool,
}

impl List {
    pub(super) fn of(request: &Request) -> Option<&'static List> {
        LISTS.into_iter().find(|list| list.method == request.method)
    }

    pub(super) fn is_tools(&self) -> bool {
        self.method == method::LIST_TOOLS
    }

    /// Asks for all pages if `first` is not the only one.
    pub(super) fn answer(
        &self,
        first: Outcome,
        server: &dyn Server,
        context: &Context,
    ) -> Result<Answer, Error> {
        let mut result = match first {
            Err(error) if error.code == Error::METHOD_NOT_FOUND => return Ok(Answer::NoSuchMethod),
            first => first?,
        };
        let missing = || format!("the reply to {} has no `{}` list", self.method, self.key);
        let items: Vec<Raw> = result.get(self.key).ok_or_else(|| Error::unavailable(missing()))?;
        let has_more = page::next_cursor(&result).is_some();
        if self.capability == "resources" && (has_more || !items.is_empty()) {
            return Ok(Answer::Volatile);
        }
        if has_more {
            let whole = page::whole(server, self.request(), self.key, context)?;
            result.remove("nextCursor");
            result.set(self.key, &whole.items);
            if let Some(lifetime) = whole.lifetime {
                result.set("ttlMs", &lifetime.as_millis());
            }
        }
        Ok(Answer::Whole(result))
    }
}

/// Whether a request is for a list's beginning, and has no parameter that might narrow it.
pub fn is_for_whole_list(request: &Request) -> bool {
    request.params.iter().all(|(key, value)| key == meta::META || value.get() == "null")
}

/// An experimental capability may mean that. Python's SDK declares an empty set of them.
pub fn may_speak_first(greeting: &Description) -> bool {
    greeting.capabilities["experimental"].as_object().is_some_and(|all| !all.is_empty())
}

impl Answer {
    /// `None` if only the server can say.
    pub fn outcome(&self, list: &List) -> Option<Outcome> {
        match self {
            Answer::Whole(result) => Some(Ok(result.clone())),
            Answer::NoSuchMethod => Some(Err(Error::method_not_found(list.method))),
            Answer::Volatile => None,
        }
    }

    fn text(&self, list: &List) -> Option<&str> {
        let Answer::Whole(result) = self else { return None };
        Some(result.raw(list.key)?.get())
    }

    /// In an order of our own, since some servers list in a new one at each start.
    pub fn items(&self, list: &List) -> Vec<Value> {
        let items = self.text(list).and_then(|text| serde_json::from_str(text).ok());
        let mut items: Vec<Value> = items.unwrap_or_default();
        items.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
        items
    }

    pub fn is_like(&self, other: &Answer, list: &List) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
            && (self.text(list) == other.text(list) || self.items(list) == other.items(list))
    }
}

impl Record {
    /// `None` if only the server can say.
    pub fn outcome(&self, list: &List) -> Option<Outcome> {
        match self.answers.get(list.method) {
            Some(answer) => answer.outcome(list),
            None if list.is_declared(&self.description) => None,
            None => Some(Err(Error::method_not_found(list.method))),
        }
    }

    /// Whether it says what the next start will, so that an agent can do without the server.
    pub fn is_reliable(&self) -> bool {
        // Many servers have no tools until their user has signed in, or their backend is up.
        let has_tools_to_come = |tools: &Answer| {
            let first_item = tools.text(&TOOLS).and_then(|text| text[1..].trim_start().get(..1));
            first_item == Some("]") && TOOLS.is_declared(&self.description)
        };
        !self.differed
            && !may_speak_first(&self.description)
            && self.answers.get(TOOLS.method).is_some_and(|tools| !has_tools_to_come(tools))
    }

    /// In all that both know.
    pub fn agrees(&self, other: &Record) -> bool {
        let greeting = |record: &Record| serde_json::to_value(&record.description).ok();
        greeting(self) == greeting(other) && self.lists_agree(other)
    }

    pub fn lists_agree(&self, other: &Record) -> bool {
        LISTS.iter().all(|list| {
            let both = self.answers.get(list.method).zip(other.answers.get(list.method));
            both.is_none_or(|(ours, theirs)| ours.is_like(theirs, list))
        })
    }
}
