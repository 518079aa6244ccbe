//! A client for people, in front of all the servers.

use std::sync::Arc;
use std::time::Duration;

use builtins::Settings;
use config::{Config, Expose};
use gateway::Gateway;
use hub::{Hub, Item, Options};
use mcp::{Context, Error, Object, Outcome};

use crate::inspector::{call, context, masked};

/// Starts only the servers that have no catalog, and the one that it calls. Those that fail are
/// named on stderr and left out.
pub struct HubInspector {
    hub: Hub,
    context: Context,
    config: Config,
}

impl HubInspector {
    /// `timeout` bounds all that follows.
    pub fn new(
        config: Config,
        options: Options,
        settings: Settings,
        timeout: Option<Duration>,
    ) -> Result<HubInspector, String> {
        let gateway = Gateway::for_inspection(settings, &config, timeout);
        let context = context(timeout);
        // Long enough for a start to time out by itself, and say why.
        let patience = timeout.unwrap_or(upstream::START_TIMEOUT) + Duration::from_secs(1);
        let options = Options { expose: Some(Expose::Flat), patience: Some(patience), ..options };
        let hub = Hub::for_one_client(&gateway.registry, options).map_err(|it| it.to_string())?;
        Ok(HubInspector { hub, context, config })
    }

    pub fn tools(&self) -> Vec<Arc<Item>> {
        self.hub.tools(&self.context).all()
    }

    pub fn search(
        &self,
        query: &str,
        server: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Arc<Item>>, Error> {
        self.hub.tools(&self.context).search(query, server, limit).map_err(|it| self.masked(it))
    }

    pub fn call(&self, tool: &str, arguments: &Object) -> Outcome {
        call(&self.hub, tool, arguments, &self.context).map_err(|error| self.masked(error))
    }

    fn masked(&self, error: Error) -> Error {
        masked(error, &self.config.all_secrets())
    }
}
