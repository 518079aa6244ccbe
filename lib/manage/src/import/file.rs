//! Finds the agents' files that an import reads.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use agents::rules::Rules;
use agents::{Agent, Kind, Place, Roster, wsl};
use compile::store::real_path;
use compile::{Notes, shown};
use config::Config;

use super::candidate::Location;
use crate::Result;
use crate::edit::Section;

pub struct File<'a> {
    pub agent: &'a Agent,
    pub place: Place,
    /// The project that it is in.
    pub folder: Option<PathBuf>,
    pub windows: bool,
    /// Whether the user gave its path.
    pub is_named: bool,
    pub rules: Rc<Rules>,
}

impl<'a> File<'a> {
    /// One of its tables, whose entries are to be adopted into `section`.
    pub fn location(&self, place: Place, real: &Path, section: Section) -> Location {
        let (real_path, agent) = (Some(real.into()), Some(self.agent.name().into()));
        let folder = section.root().map(Path::to_owned);
        Location {
            place,
            real_path,
            agent,
            windows: self.windows,
            folder,
            section,
            is_adopted: true,
        }
    }

    /// Those of the installed agents. With `takes_any`, also the other agents' project files.
    pub fn all(
        roster: &'a Roster,
        config: &Config,
        takes_any: bool,
        notes: &mut Notes,
    ) -> Result<Vec<Self>> {
        let agents = roster.agents().iter().filter(|it| !it.is_switched_off());
        let (wanted, others): (Vec<_>, Vec<_>) = agents.partition(|it| roster.is_wanted(it, true));
        let mut files = Vec::new();
        for agent in wanted {
            files.extend(File::of_agent(roster, config, agent)?);
        }
        for agent in others {
            let own = File::of_agent(roster, config, agent)?;
            for file in own.into_iter().filter(|it| it.place.kind == Kind::Project) {
                if takes_any {
                    files.push(file);
                } else if !files.iter().any(|it| it.place.path == file.place.path) {
                    let (name, path) = (agent.name(), shown(&file.place.path));
                    notes.say(format!("{name} was not found; `twmcp import {name}` reads {path}"));
                }
            }
        }
        // A file that two agents read is its owner's, and the other's only if that is installed.
        files.retain(|it| !it.place.is_companion || roster.is_wanted(it.agent, false));
        files.sort_by_key(|file| file.place.is_companion);
        Ok(files)
    }

    pub fn of_agent(roster: &Roster, config: &Config, agent: &'a Agent) -> Result<Vec<Self>> {
        let (windows, here) = (!roster.side.is_local(), real_path(&std::env::current_dir()?)?);
        // An agent that is started in a subfolder looks there.
        let folders = BTreeSet::from_iter(config.project().into_iter().chain([&*here]));
        let folders = Vec::from_iter(folders.into_iter().filter(|_| !windows));
        let rules = Rc::new(Rules::of(roster, agent, &folders)?);
        let file = |place, folder| File {
            agent,
            place,
            folder,
            windows,
            is_named: false,
            rules: rules.clone(),
        };
        let mut files =
            Vec::from_iter(roster.user_sources(agent)?.into_iter().map(|it| file(it, None)));
        for folder in folders {
            let places = roster.project_sources(agent, folder)?;
            files.extend(places.into_iter().map(|it| file(it, Some(folder.into()))));
        }
        files.retain(|file| file.place.path.exists());
        Ok(files)
    }

    /// The file at `real`, if an agent reads it: as the user's, or as that of whatever project.
    pub fn named(roster: &'a Roster, real: &Path) -> Result<Option<Self>> {
        let windows = !roster.side.is_local();
        let is_it = |place: &Place| {
            !place.is_companion && real_path(&place.path).is_ok_and(|it| it == real)
        };
        let is_profile = |folder: &&Path| wsl::profile_above(real) == Some(*folder);
        let above = real.ancestors().skip(1).take(3).filter(|it| !windows && !is_profile(it));
        // From the top down, since `.cursor/mcp.json` must not pass for a file in `.cursor`.
        let folders = Vec::from_iter(above.map(Some).chain([None]));
        for folder in folders.into_iter().rev() {
            for agent in roster.agents() {
                let places = match folder {
                    Some(folder) => roster.project_sources(agent, folder)?,
                    None => roster.user_sources(agent)?,
                };
                if let Some(place) = places.into_iter().find(is_it) {
                    let rules = Rc::new(Rules::of(roster, agent, folder.as_slice())?);
                    let folder = folder.map(Path::to_owned);
                    return Ok(Some(File { agent, place, folder, windows, is_named: true, rules }));
                }
            }
        }
        Ok(None)
    }
}
