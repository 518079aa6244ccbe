//! The hub's client as its members are told of it.

use std::borrow::Cow;
use std::sync::Arc;

use mcp::{Client, Context};

/// Each needs methods that the hub could not route to one member.
const NOT_CARRIED: [&str; 2] = ["tasks", "extensions"];

/// The same call, from a client that has not declared what the hub cannot carry.
pub fn as_members_see(context: &Context) -> Cow<'_, Context> {
    let client = &*context.client;
    if !NOT_CARRIED.iter().any(|name| client.capabilities.has(name)) {
        return Cow::Borrowed(context);
    }
    let mut capabilities = client.capabilities.clone();
    for name in NOT_CARRIED {
        capabilities.remove(name);
    }
    let client = Client {
        info: client.info.clone(),
        greeting: client.greeting.clone().with("capabilities", &capabilities),
        capabilities,
        session: client.session.clone(),
        ..*client
    };
    Cow::Owned(Context { client: Arc::new(client), ..context.clone() })
}
