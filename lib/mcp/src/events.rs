use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use crate::sync::Lock;
use crate::{Object, Request};

type Watcher = Arc<dyn Fn(&Request) + Send + Sync>;

/// Carries a server's announcements to whoever watches it. Clones share the watchers.
#[derive(Clone, Default)]
pub struct Events(Arc<Mutex<Audience>>);

#[derive(Default)]
struct Audience {
    last_key: u64,
    watchers: BTreeMap<u64, Watcher>,
    subscribers: BTreeMap<String, usize>,
}

/// Watching lasts until this is dropped.
pub struct Watch {
    audience: Weak<Mutex<Audience>>,
    key: u64,
}

impl Events {
    /// `watcher` runs on the announcing thread, so it must not wait for a client.
    pub fn watch(&self, watcher: impl Fn(&Request) + Send + Sync + 'static) -> Watch {
        let mut audience = self.0.locked();
        audience.last_key += 1;
        let key = audience.last_key;
        audience.watchers.insert(key, Arc::new(watcher));
        Watch { audience: Arc::downgrade(&self.0), key }
    }

    /// Oldest first, and up to those that begin meanwhile. So a client that replaces its watch,
    /// and ends the old one once the new one stands, misses nothing.
    pub fn announce(&self, notification: &Request) {
        let mut told = 0;
        while let Some((key, watcher)) = self.watcher_after(told) {
            watcher(notification);
            told = key;
        }
    }

    fn watcher_after(&self, key: u64) -> Option<(u64, Watcher)> {
        let audience = self.0.locked();
        audience.watchers.range(key + 1..).next().map(|(key, watcher)| (*key, watcher.clone()))
    }

    /// Announces one of the `method::*_CHANGED` notifications.
    pub fn list_changed(&self, notification: &str) {
        self.announce(&Request::new(notification, Object::new()));
    }

    pub fn add_subscriber(&self, uri: &str) {
        *self.0.locked().subscribers.entry(uri.to_owned()).or_default() += 1;
    }

    /// Returns whether that was the last one.
    pub fn remove_subscriber(&self, uri: &str) -> bool {
        let subscribers = &mut self.0.locked().subscribers;
        let Some(count) = subscribers.get_mut(uri) else { return false };
        *count -= 1;
        *count == 0 && subscribers.remove(uri).is_some()
    }

    pub fn has_subscriber(&self, uri: &str) -> bool {
        self.0.locked().subscribers.contains_key(uri)
    }

    pub fn subscribed_uris(&self) -> Vec<String> {
        self.0.locked().subscribers.keys().cloned().collect()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // The watcher may own things that watch, so it is dropped after the lock.
        let _watcher = self
            .audience
            .upgrade()
            .and_then(|audience| audience.locked().watchers.remove(&self.key));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_watch_that_begins_during_an_announcement_gets_it() {
        let (events, (tell, heard)) = (Events::default(), mpsc::channel());
        let (same, replacement) = (events.clone(), Mutex::new(None));
        let _old = events.watch(move |_| {
            let tell = tell.clone();
            let new = same.watch(move |event| tell.send(event.method.to_string()).unwrap());
            *replacement.locked() = Some(new);
        });
        events.list_changed("changed");
        assert_eq!(Vec::from_iter(heard.try_iter()), ["changed"]);
    }
}
