//! What all connections to one server have in common.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use mcp::sync::Lock;
use mcp::{Client, Context, Events, Object, Peer};
use serde_json::json;

use crate::roots::Habit;
use crate::{Options, Target};

pub struct Home {
    pub target: Target,
    pub options: Options,
    pub events: Events,
    pub fell_back_to_sse: AtomicBool,
    roots_habit: Mutex<Habit>,
    /// The one client, where the server is not shared.
    sole_client: Mutex<Option<Arc<Client>>>,
}

impl Home {
    pub fn new(target: Target, options: Options) -> Home {
        Home {
            target,
            options,
            events: Events::default(),
            fell_back_to_sse: AtomicBool::new(false),
            roots_habit: Mutex::default(),
            sole_client: Mutex::default(),
        }
    }

    /// Equal for calls whose messages may go to one another.
    pub fn identity(&self, context: &Context) -> u64 {
        if self.options.shared { context.client.id } else { 0 }
    }

    /// Whom the server is greeted for. A shared server is offered all that any client might answer.
    pub fn spokesman(&self) -> Arc<Client> {
        self.sole_client.locked().clone().unwrap_or_else(|| {
            let capabilities = json!({ "sampling": {}, "elicitation": { "form": {}, "url": {} }, "roots": { "listChanged": true } });
            Client::new(None, Object::of(&capabilities), None)
        })
    }

    pub fn sole_session(&self) -> Option<(Arc<Client>, Arc<dyn Peer>)> {
        let client = self.sole_client.locked().clone()?;
        let session = client.session.as_ref()?.upgrade()?;
        Some((client, session))
    }

    pub fn roots_habit(&self) -> Habit {
        *self.roots_habit.locked()
    }

    pub fn note_roots_habit(&self, seen: Habit) {
        let mut habit = self.roots_habit.locked();
        *habit = seen.max(*habit);
    }

    pub fn meet(&self, context: &Context) {
        if !self.options.shared {
            let mut client = self.sole_client.locked();
            // A call on the program's own behalf does not displace the client.
            if context.peer.is_some() || client.is_none() {
                *client = Some(context.client.clone());
            }
        }
    }
}
