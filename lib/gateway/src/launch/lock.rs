//! The lock step of a start: a locked package server runs its installed program.

use config::Server;
use packages::{Package, Start};

use crate::definitions::definition::Definition;

/// `server` has the values of its variables. It may install first, and so take its time.
pub fn start(definition: &Definition, server: &Server) -> Result<Start, String> {
    if let Some(trial) = &definition.trial {
        return Ok(trial.clone());
    }
    let Some(package) = package(definition, server) else { return Ok(Start::default()) };
    let start = package.start().map_err(|error| error.to_string())?;
    for note in &start.notes {
        mcp::log::line(&server.name, note);
    }
    Ok(start)
}

/// `None` unless it is a package server of the config.
pub fn package(definition: &Definition, server: &Server) -> Option<Package> {
    let package = Package::of(definition.config()?, server)?;
    // Install scripts are the server's own code, and see no more than it does.
    let withheld =
        server.install_scripts.then(|| definition.neighbours.withheld_from(&definition.server));
    Some(package.within(definition.folder.clone(), withheld.unwrap_or_default()))
}
