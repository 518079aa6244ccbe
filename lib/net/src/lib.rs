//! Outbound HTTP: the one place where a `ureq` agent is built.
//!
//! An agent follows no redirect, repeats no request and returns every status as a response. It
//! bounds only the time to connect; callers set the deadline of each request. Clones of an agent
//! share its idle connections.

mod abort;
mod address;
mod connect;
mod error;
mod fetch;
mod proxy;
mod rotation;
mod socket;
mod trust;

use std::path::PathBuf;
use std::time::Duration;

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::typestate::AgentScope;

pub use abort::Abort;
pub use address::{is_loopback, port, redact};
pub use error::describe;
pub use fetch::fetch;
pub use proxy::{HttpProxy, proxy_for};
pub use rotation::{finish_rotations, rotate};

/// Covers the name lookup, a proxy's tunnel and the TLS handshake.
const CONNECT_DEADLINE: Duration = Duration::from_secs(15);
const IDLE_CONNECTIONS_PER_HOST: usize = 64;
const IDLE_CONNECTIONS: usize = 256;
/// Well under the minute after which common load balancers drop a quiet connection.
const IDLE_LIFETIME: Duration = Duration::from_secs(30);
/// Each direction of each connection holds one buffer. It also bounds a response's headers.
const BUFFER_BYTES: usize = 32 * 1024;

/// An agent that honours the proxy variables and the machine's trust store.
pub fn agent() -> Agent {
    agent_trusting(None)
}

/// Like [`agent`], trusting the certificates in a PEM file as well.
pub fn agent_trusting(extra_roots: Option<PathBuf>) -> Agent {
    connect::agent(settings().middleware(proxy::Proxies::from_env()).build(), extra_roots)
}

/// An agent that never uses a proxy, for services on this machine or its own network link.
pub fn direct_agent() -> Agent {
    connect::agent(settings().build(), None)
}

fn settings() -> ConfigBuilder<AgentScope> {
    Agent::config_builder()
        .user_agent(concat!("wmcp-toolkit/", env!("CARGO_PKG_VERSION")))
        // Compression holds an event stream's messages back. A gzip reply is read all the same.
        .accept_encoding("identity")
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .middleware(address::refuse_bad_port)
        .timeout_connect(Some(CONNECT_DEADLINE))
        .max_idle_connections(IDLE_CONNECTIONS)
        .max_idle_connections_per_host(IDLE_CONNECTIONS_PER_HOST)
        .max_idle_age(IDLE_LIFETIME)
        .input_buffer_size(BUFFER_BYTES)
        .output_buffer_size(BUFFER_BYTES)
        .max_response_header_size(BUFFER_BYTES - 1)
}
