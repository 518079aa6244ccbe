//! What one start of a server has shown so far.

use std::sync::Arc;
use std::time::Instant;

use mcp::{Client, Object, page};
use upstream::Running;

use super::cache::Cache;
use super::record::{Answer, Record};
use crate::lists::{List, TOOLS};

const MAX_FOLDERS: usize = 32;
/// A server may answer each listing with another announcement.
const MAX_RECHECKS: usize = 4;

pub struct Run {
    pub number: u64,
    pub client: Arc<Client>,
    /// Leaves out what may be the work of calls, which says nothing about the next start.
    pub record: Record,
    /// Whether it has got anything but requests for its lists.
    pub is_used: bool,
    /// `None` until its lists are asked for, and then how many have yet to come.
    pub surveys: Option<usize>,
    /// Whether a call waits for its first tools, to compare them with what the client was told.
    pub awaits_tools: bool,
    tools: Option<CurrentTools>,
    rechecks: usize,
    is_saved: bool,
    /// Read at the first save.
    file: Option<File>,
}

struct CurrentTools {
    result: Object,
    /// How many changes the server had announced when it was asked.
    changes: u64,
    expires: Option<Instant>,
}

struct File {
    key: String,
    content: Option<Record>,
    /// Whether that was a sound record, of other folders alone.
    is_from_elsewhere: bool,
}

impl Run {
    pub fn new(running: &Running, client: &Arc<Client>, cache: &Cache, awaits_tools: bool) -> Run {
        let record = Record {
            description: (*running.greeting()).clone(),
            answers: Default::default(),
            program: cache.identity.program(),
            folders: Vec::from_iter(cache.identity.folder().map(Into::into)),
            differed: false,
        };
        Run {
            number: running.number(),
            client: client.clone(),
            record,
            is_used: false,
            surveys: None,
            awaits_tools,
            tools: None,
            rechecks: 0,
            is_saved: false,
            file: None,
        }
    }

    pub fn has_listed(&self, list: &List) -> bool {
        self.record.answers.contains_key(list.method)
    }

    /// For an answer that no call has had a part in.
    pub fn remember(&mut self, list: &List, answer: Answer) {
        match self.record.answers.get(list.method) {
            Some(earlier) if earlier.is_like(&answer, list) => return,
            earlier => self.record.differed |= earlier.is_some(),
        }
        self.record.answers.insert(list.method.to_owned(), answer);
        self.is_saved = false;
    }

    pub fn set_tools(&mut self, tools: Option<&Answer>, changes: u64) {
        self.tools = tools.and_then(|tools| tools.outcome(&TOOLS)?.ok()).map(|result| {
            let expires = page::lifetime(&result).and_then(|it| Instant::now().checked_add(it));
            CurrentTools { result, changes, expires }
        });
    }

    /// `None` once the server has announced a change, or their `ttlMs` is over.
    pub fn current_tools(&self, changes: u64) -> Option<Object> {
        let tools = self.tools.as_ref().filter(|tools| tools.changes == changes)?;
        tools.expires.is_none_or(|it| Instant::now() < it).then(|| tools.result.clone())
    }

    /// Whether to ask for its tools again, since it has announced a change that no client has
    /// followed. Counts that as done.
    pub fn needs_recheck(&mut self, changes: u64) -> bool {
        let is_due = self.rechecks < MAX_RECHECKS
            && self.tools.as_ref().is_some_and(|tools| tools.changes != changes);
        self.rechecks += usize::from(is_due);
        is_due
    }

    /// Compares the record with the stored one, and takes its place.
    pub fn save(&mut self, cache: &Cache, secrets: impl FnOnce() -> Vec<String>) {
        if !self.has_listed(&TOOLS) || std::mem::replace(&mut self.is_saved, true) {
            return;
        }
        let file = self.file.get_or_insert_with(|| File::open(cache, &self.client));
        if let Some(stored) = file.content.take_if(|stored| !stored.agrees(&self.record)) {
            if std::mem::take(&mut file.is_from_elsewhere) {
                cache.split(&self.client, &stored);
                file.key = cache.key(&self.client);
            } else {
                self.record.differed = true;
            }
        }
        let mut record = self.record.clone();
        let stored = file.content.take().filter(|stored| stored.program == record.program);
        let is_news = stored.as_ref().is_none_or(|stored| {
            stored.differed != record.differed
                || record.folders.iter().any(|folder| !stored.folders.contains(folder))
                || record.answers.keys().any(|method| !stored.answers.contains_key(method))
        });
        if let Some(Record { answers, mut folders, .. }) = stored {
            record.answers = answers.into_iter().chain(record.answers).collect();
            folders.retain(|folder| !record.folders.contains(folder));
            record.folders.extend(folders.into_iter().take(MAX_FOLDERS - 1));
        }
        match is_news {
            true => cache.write(&file.key, &record, &secrets()),
            false => cache.touch(&file.key),
        }
        file.content = Some(record);
    }

    /// The user says that the server has changed, so no difference is put down to its folder.
    pub fn renew(&mut self, cache: &Cache) {
        self.file.get_or_insert_with(|| File::open(cache, &self.client)).is_from_elsewhere = false;
    }
}

impl File {
    fn open(cache: &Cache, client: &Client) -> File {
        let key = cache.key(client);
        let content = cache.read(&key);
        let is_from_elsewhere =
            content.as_ref().zip(cache.identity.folder()).is_some_and(|(it, here)| {
                cache.is_usable(&key, it) && !it.folders.iter().any(|folder| folder == here)
            });
        File { key, content, is_from_elsewhere }
    }
}
