//! The wrappers between a client and its server. Each is a `Server` around a `Server`.

mod filter;
pub mod log;
mod sandbox;

use std::sync::Arc;

use config::{Config, Mask};
use mcp::Server;

use crate::clients::endpoint::Endpoint;
use crate::definitions::definition::Definition;
use crate::history;
use crate::launch::{Launched, Requester};
use crate::status::live::LiveCalls;
use log::Log;

/// The one chain: a request passes the log, the filter, the sandbox's words and the catalog, in that order.
///
/// It is built again after each edit, so what must last as long as the process belongs in
/// `launched`, as the catalog does. A look at one server has no `calls`.
pub fn wrap(
    launched: &Launched,
    definition: &Arc<Definition>,
    requester: &Requester,
    calls: Option<Arc<LiveCalls>>,
) -> Arc<dyn Server> {
    let server = filter::around(sandbox::around(launched), &definition.server);
    let (defined, upstream) = (definition.clone(), launched.upstream.clone());
    let secrets = move || defined.secrets(upstream.iter().flat_map(|it| it.secrets()).collect());
    definition.config().inspect(|config| history::follow(config));
    Arc::new(Log {
        server,
        requester: requester.clone(),
        config: definition.neighbours.config.clone(),
        mask: Box::new(move || Mask::new(secrets())),
        prints: calls.is_some(),
        calls: calls.unwrap_or_default(),
    })
}

/// Logs what is answered under a name that has no definition: by a hub itself, whose members log
/// the rest, or for a server that is misconfigured or gone.
pub fn wrap_undefined(
    server: Arc<dyn Server>,
    config: Arc<Config>,
    endpoint: &Endpoint,
    calls: Option<Arc<LiveCalls>>,
) -> Arc<dyn Server> {
    history::follow(&config);
    let requester = Requester::in_config(Some(&config), &endpoint.name, endpoint.agent.as_deref());
    Arc::new(Log {
        server,
        requester: Requester { client: endpoint.client.clone(), ..requester },
        config: Some(config.clone()),
        mask: Box::new(move || Mask::new(config.all_secrets())),
        calls: calls.unwrap_or_default(),
        prints: true,
    })
}
