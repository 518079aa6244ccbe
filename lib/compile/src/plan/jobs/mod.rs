//! From a command to the tables that it concerns.

mod compiling;
mod repeating;
mod setting_up;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use agents::{Agent, At, Kind, Place, Roster};
use config::{Config, Via};

use super::job::{Job, Mode};
use super::request::Request;
use crate::Result;
use crate::notes::Notes;
use crate::record::{Asked, Claim, Record, Selector};
use crate::route::ANY_FOLDER;
use crate::store::real_path;
use crate::text::shown;
use crate::view::View;

pub struct Jobs<'a, 'r> {
    pub list: Vec<Job<'a>>,
    pub notes: Notes,
    pub failures: Vec<String>,
    /// How the record knows this config.
    config_id: PathBuf,
    /// As seen from the current folder.
    config: &'a Config,
    roster: &'a Roster<'a>,
    record: &'r Record,
    /// By folder, and whether the environment counts. `None` for a project that is left out.
    views: HashMap<(Option<PathBuf>, bool), Option<Rc<View>>>,
    taken: HashSet<(PathBuf, At, &'a str, bool)>,
}

impl<'a, 'r> Jobs<'a, 'r> {
    pub fn of(
        request: &Request<'a>,
        config: &'a Config,
        roster: &'a Roster<'a>,
        record: &'r Record,
    ) -> Result<Self> {
        let (list, notes, failures, views, taken) = Default::default();
        let config_id = real_path(config.path())?;
        let mut jobs =
            Jobs { list, notes, failures, config_id, config, roster, record, views, taken };
        match request {
            Request::Compile(compile) => jobs.compile(compile)?,
            Request::Sync(repeat) => jobs.sync(repeat)?,
            Request::Setup => jobs.setup()?,
            Request::Uninstall(agent) => {
                let is_meant =
                    |claim: &Claim| agent.is_none_or(|agent| agent.name() == claim.agent);
                jobs.recorded(Mode::Uninstall, is_meant, |asked| {
                    (asked.selector, asked.via, asked.secrets) =
                        (Selector::All, Some(Via::Direct), None);
                });
            }
        }
        jobs.other_claims();
        Ok(jobs)
    }

    /// An agent has one job for a table, and beside a repeated one what an import added since.
    fn add(&mut self, agent: &'a Agent, place: Place, mut asked: Asked, mode: Mode) {
        (asked.kind, asked.is_companion) = (place.kind, place.is_companion);
        let mut folder = asked.folder.clone();
        if place.kind == Kind::Local {
            // A worktree may be deleted, and the table still counts for the main checkout.
            asked.folder = folder.as_deref().and_then(config::main_checkout).or(asked.folder);
            folder.clone_from(&asked.folder);
        }
        let view = match folder.as_deref() {
            // The user's file has this table, even while the folder is away.
            Some(away) if place.kind == Kind::Local && !away.is_dir() => self
                .config
                .in_project(away, None)
                .ok()
                .map(|it| View::new(it.without_environment())),
            folder => self.view(folder, mode),
        };
        let Some(view) = view else { return };
        let repository = folder.as_deref().map(config::repository);
        asked.worktree_of =
            repository.filter(|it| place.kind == Kind::Project && Some(it) != folder.as_ref());
        let job =
            real_path(&place.path).and_then(|real| Job::new(agent, place, real, view, asked, mode));
        let job = match job {
            Ok(job) => job,
            Err(_) if mode == Mode::Other => return,
            Err(error) => return self.failures.push(format!("{}: {error}", agent.name())),
        };
        let key =
            |is_adopted| (job.real_path.clone(), job.place.at.clone(), agent.name(), is_adopted);
        if self.taken.insert(key(job.asked.is_adopted())) {
            if mode == Mode::Compile {
                self.taken.insert(key(true));
            }
            self.list.push(job);
        }
    }

    fn view(&mut self, folder: Option<&Path>, mode: Mode) -> Option<Rc<View>> {
        let key = (folder.map(Path::to_owned), mode == Mode::Compile || mode == Mode::Other);
        if let Some(known) = self.views.get(&key) {
            return known.clone();
        }
        let config = self.config_in(folder, mode);
        let view = config.map(|it| View::new(if key.1 { it } else { it.without_environment() }));
        self.views.insert(key, view.clone());
        view
    }

    fn config_in(&mut self, folder: Option<&Path>, mode: Mode) -> Option<Config> {
        let Some(folder) = folder else {
            return Some(self.config.without_project().with_folder(ANY_FOLDER.into()));
        };
        if !folder.is_dir() {
            if mode != Mode::Other {
                self.notes.list(
                    "skipped, since the folder is not there:".into(),
                    &shown(folder),
                    "",
                );
            }
            return None;
        }
        let is_here = self.config.folder() == Some(folder);
        let config = if is_here { Ok(self.config.clone()) } else { self.config.in_folder(folder) };
        let config = config.map_err(|error| self.failures.push(error.to_string())).ok()?;
        let Some(why) = config.untrusted() else { return Some(config) };
        let line = format!("{why}; that project's files were left alone");
        if mode == Mode::Uninstall {
            self.failures.push(line);
        } else if config.project() != self.config.project() {
            self.notes.say(line);
        }
        None
    }
}
