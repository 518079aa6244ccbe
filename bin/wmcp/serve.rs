//! `wmcp serve`.

use std::process;
use std::sync::Arc;
use std::time::Instant;

use cli::{Args, Failure};
use gateway::{Gateway, history};
use hub::Options;
use mcp::Server;
use transport::stdio;

use crate::target;

pub fn run(args: &Args) -> cli::Result {
    crate::sys::tune_allocator();
    gateway::log_every_call(args.has("verbose"));
    if target::is_hub(args, 0)? {
        let (config, options, settings) = target::hub(args)?;
        let gateway = Gateway::for_stdio(settings, &config, Vec::new())?;
        let options = Options { follows_root: true, ..options };
        return serve(hub::serve(&gateway.registry, options)?, true);
    }
    let found = target::server(args).inspect_err(|failure| log_refusal(args, failure))?;
    let settings = target::settings(args, [&found.definition]);
    let has_upstream = !matches!(found.definition.connection, config::Connection::Builtin(_));
    serve(found.serve(settings)?, has_upstream)
}

/// An agent shows only that the server has failed, so the cause goes into the history.
fn log_refusal(args: &Args, failure: &Failure) {
    if let (Failure::Error(cause), Ok(address)) = (failure, target::address(args))
        && let Ok(config) = gateway::config_here(address.config.as_deref())
        && (config.has_server(&address.server) || config.is_refused(&address.server))
    {
        let source = history::source(Some(&config), &address.server, address.agent.as_deref());
        source.failed_start(None, Instant::now(), cause);
    }
}

fn serve(server: Arc<dyn Server>, has_upstream: bool) -> cli::Result {
    if has_upstream {
        transport::service::on_termination(|| {
            upstream::shut_down();
            process::exit(0);
        })?;
    }
    stdio::serve(server, transport::Eras::Both);
    upstream::shut_down();
    Ok(())
}
