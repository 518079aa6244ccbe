//! `wmcp-http serve`.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use config::Config;
use gateway::{Gateway, Registry};
use transport::http::{self, Access, Front, TokenRule};
use transport::service;

use crate::options::Options;
use crate::site::Site;

/// How long running calls may go on after SIGTERM.
pub const GRACE: Duration = Duration::from_secs(60);
const TRIM_INTERVAL: Duration = Duration::from_secs(5);

pub fn run(options: Options) -> cli::Result {
    crate::sys::tune_allocator();
    gateway::log_every_call(options.verbose);
    let mut listeners = service::inherited_listeners();
    if listeners.is_empty() {
        listeners = http::bind(&options.host, options.port)?;
    }
    let addresses = listeners.iter().map(TcpListener::local_addr).collect::<Result<Vec<_>, _>>()?;
    let token = options.token_rule(addresses.iter().map(SocketAddr::ip))?;

    let gateway = gateway(&options)?;
    let (registry, own_mark) = (gateway.registry.clone(), gateway.mark.clone());
    let site = Arc::new(Site::new(gateway, token));
    let has_private = registry.has_private_servers();
    if token == TokenRule::Always || token == TokenRule::PrivateServers && has_private {
        site.read_token()?;
    }
    let hosts = options.allowed_hosts.into_iter().chain([options.host]).collect();
    let access = Access { hosts, origins: options.allowed_origins, token, own_mark };

    let (stop, stopped) = mpsc::channel();
    service::on_termination(move || _ = stop.send(()))?;
    let front =
        Front::start(listeners, site.clone(), http::Options { access, ping: options.ping })?;
    announce(&registry, &addresses);
    service::notify_manager("READY=1")?;

    while stopped.recv_timeout(TRIM_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        crate::sys::return_free_memory();
    }
    // The manager may be gone, which is no reason not to stop.
    let _ = service::notify_manager("STOPPING=1");
    site.is_stopping.store(true, Relaxed);
    front.stop(GRACE);
    upstream::shut_down();
    Ok(())
}

fn gateway(options: &Options) -> cli::Result<Gateway> {
    let builtins: Vec<_> =
        builtins::names().filter(|name| options.personas || *name != "personas").collect();
    Ok(Gateway::for_http(options.settings.clone(), config(options)?, &builtins, hub::open)?)
}

/// The usual file may be missing or faulty for now, and is followed all the same.
fn config(options: &Options) -> Result<Config, config::Error> {
    let Some(path) = options.config.clone().or_else(|| config::paths::default_config().ok()) else {
        return Ok(gateway::no_config());
    };
    match Config::load(&path) {
        // The gateway reads it again at once, and reports the fault.
        Err(_) if options.config.is_none() => Config::parse(&path, ""),
        loaded => loaded,
    }
}

fn announce(registry: &Registry, addresses: &[SocketAddr]) {
    mcp::log::line("wmcp-http", format_args!("serving {}", registry.names(true).join(", ")));
    mcp::log::line("wmcp-http", "the status page is at /; `wmcp-http open` unlocks it");
    for address in addresses {
        mcp::log::line("wmcp-http", format_args!("listening on http://{address}"));
    }
}
