//! Which servers an agent reaches by itself, so that wmcp neither starts nor sees them.

use agents::{Roster, Side};
use compile::record::Record;
use config::Config;

use super::loads::{Loaded, Loads};
use crate::Result;

pub struct DirectEntries {
    pub agent: String,
    /// As its files name them, whether or not the config has them.
    pub servers: Vec<String>,
}

/// Of each installed agent that loads any in this folder.
pub fn direct_entries(config: &Config) -> Result<Vec<DirectEntries>> {
    let (roster, record) = (Roster::new(Some(config), Side::local()?)?, Record::load()?);
    let direct = |Loads { name, servers, .. }| {
        let direct = servers.into_iter().filter(Loaded::is_direct);
        let servers = Vec::from_iter(direct.map(|it| it.name));
        (!servers.is_empty()).then_some(DirectEntries { agent: name, servers })
    };
    Ok(Loads::all(config, &roster, &record)?.into_iter().filter_map(direct).collect())
}
