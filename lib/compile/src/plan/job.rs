//! One agent's wishes for one table.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use agents::{Agent, At, Companion, Kind, Place, ROWS, Roster};
use config::{Layer, Secrets, Via};

use crate::record::{Asked, Claim, Layers, Selector};
use crate::route::{Audience, Setting, Target};
use crate::store::real_path;
use crate::view::{Defined, View};
use crate::{Result, selection};

pub struct Job<'a> {
    pub agent: &'a Agent,
    pub place: Place,
    pub real_path: PathBuf,
    pub view: Rc<View>,
    /// What decides its entries: `view`, but for a team's file without the user's own layers.
    pub table_view: Rc<View>,
    pub audience: Audience,
    /// Another file, whose entries the agent merges with those of this one.
    pub merged_with: Option<PathBuf>,
    /// In a project, the two places that the agent has there: a file, and a table in its user file.
    pub project_file: Option<PathBuf>,
    pub local_scope: At,
    pub asked: Asked,
    pub mode: Mode,
    /// The one entry for which the config wins, even in a sync.
    pub rewrite: Option<String>,
    /// Whether this shell's search path counts for wmcp's entries.
    pub renews_path: bool,
    /// A variable whose old value may stay in no entry.
    pub removed_variable: Option<String>,
    /// `None` for every server.
    selected: Option<HashSet<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The user asked for this table, so the config wins over whatever is there.
    Compile,
    /// An earlier compile again. It yields to whatever the user has done to the file since.
    Sync,
    /// Not of this run: a claim that keeps its entries in a table that another agent shares.
    Other,
    Uninstall,
}

impl<'a> Job<'a> {
    pub fn new(
        agent: &'a Agent,
        place: Place,
        real_path: PathBuf,
        view: Rc<View>,
        asked: Asked,
        mode: Mode,
    ) -> Result<Self> {
        let selected = selection::names(&view.config, &asked.selector)?;
        let selected = selected.map(|names| names.iter().cloned().collect());
        Ok(Job {
            table_view: view.clone(),
            audience: Audience::Me,
            merged_with: None,
            project_file: None,
            local_scope: None,
            rewrite: None,
            removed_variable: None,
            renews_path: mode == Mode::Compile,
            agent,
            place,
            real_path,
            view,
            asked,
            mode,
            selected,
        })
    }

    /// Finds the agent's other places that bear on this one.
    pub fn find_related(&mut self, roster: &Roster) -> Result<()> {
        let Job { agent, place, asked, view, .. } = &*self;
        let file_in = |folder: &Path| -> Result<_> {
            Ok(roster.project_places(agent, folder)?.into_iter().next())
        };
        let merged = match place.kind {
            _ if !place.shape.merges_scopes || asked.windows => None,
            Kind::User => file_in(&roster.folder()?)?,
            _ => roster.user_place(agent)?,
        };
        let merged = merged.and_then(|place| real_path(&place.path).ok());
        (self.project_file, self.local_scope) = match (place.kind, &asked.folder) {
            (Kind::Project, _) => {
                let local = view.config.project().and_then(|root| roster.local_place(agent, root));
                (Some(self.real_path.clone()), local.and_then(|(place, _)| place.at))
            }
            (Kind::Local, Some(folder)) if !config::holds_everything(folder) => {
                (file_in(folder)?.map(|it| real_path(&it.path)).transpose()?, None)
            }
            _ => (None, None),
        };
        self.merged_with = merged.filter(|other| *other != self.real_path);
        Ok(())
    }

    /// Settles who reads the table, and reads the dotenv files of the servers that it may get.
    pub fn find_audience(&mut self, tracked: &HashSet<PathBuf>) {
        if self.place.kind == Kind::Project {
            self.audience = self.audience_of(&self.real_path, tracked);
        }
        if self.audience == Audience::Team {
            self.table_view = View::new(self.view.config.without_local());
        }
        for name in self.table_view.config.server_names() {
            _ = self.defined(&self.table_view, name);
        }
    }

    /// Who reads a file in the job's project.
    pub fn audience_of(&self, file: &Path, tracked: &HashSet<PathBuf>) -> Audience {
        match (tracked.contains(file), self.view.config.team_path()) {
            (false, _) => Audience::Me,
            (true, None) => Audience::Clones,
            (true, Some(_)) => Audience::Team,
        }
    }

    /// Each server of `view` with a distinct name for its entry, among those that the agent takes.
    pub fn entry_names<'v>(&self, view: &'v View) -> Vec<(&'v str, String)> {
        let (shape, mut uses) = (self.place.shape, HashMap::<String, usize>::new());
        for name in view.config.server_names() {
            *uses.entry(shape.nearest_name(name)).or_default() += 1;
        }
        let key = |name| shape.entry_name(name, |nearest| uses[nearest] > 1);
        view.config.server_names().map(|name| (name, key(name))).collect()
    }

    pub fn rewrites(&self, key: &str) -> bool {
        self.rewrite.as_deref() == Some(key)
    }

    /// Whether a server has a sandbox, or a later layer refines it.
    pub fn is_restricted(&self, name: &str) -> bool {
        self.view.is_refined(name)
            || self.defined(&self.view, name).is_ok_and(|it| it.written.sandbox.is_some())
    }

    /// Whether the user has just listed its servers.
    pub fn names_servers(&self) -> bool {
        self.mode == Mode::Compile && matches!(self.asked.selector, Selector::Names(_))
    }

    /// Whether a server is of the layers that this table is for.
    pub fn covers(&self, name: &str) -> bool {
        self.asked.layers != Layers::Project || self.view.is_projects(name)
    }

    pub fn selects(&self, name: &str) -> bool {
        self.selected.as_ref().is_none_or(|names| names.contains(name))
    }

    pub fn is_enabled(&self, view: &View, name: &str) -> bool {
        view.config.is_enabled(name, self.overrides(view, name))
    }

    pub fn defined(&self, view: &View, name: &str) -> Result<Rc<Defined>> {
        view.defined(name, self.overrides(view, name))
    }

    fn overrides<'v>(&self, view: &'v View, name: &str) -> Option<&'v str> {
        view.overrides(name, self.agent.name(), self.asked.windows)
    }

    pub fn via(&self) -> Setting<Via> {
        let usual = self.agent.settings.via.or(self.view.config.via()).unwrap_or(Via::Direct);
        Setting { flag: self.asked.via, usual }
    }

    pub fn uses_hub(&self) -> bool {
        self.via().with(None) == Via::Hub
    }

    /// What some agent's row says of this job's file, if it is that agent's second one.
    pub fn companion(&self) -> Option<&'static Companion> {
        let name = self.place.path.strip_prefix(self.asked.folder.as_ref()?).ok()?;
        ROWS.iter().filter_map(|row| row.companion.as_ref()).find(|it| name == it.path)
    }

    /// Whether the two are of one agent on one side.
    pub fn is_beside(&self, other: &Job) -> bool {
        self.agent.name() == other.agent.name() && self.asked.windows == other.asked.windows
    }

    /// Whether its file is there afterwards even with no server in it.
    pub fn always_writes(&self) -> bool {
        let is_main_file = match self.place.kind {
            Kind::User => self.view.config.names_in(Layer::User).next().is_some(),
            Kind::Project => self.asked.layers == Layers::All && !self.place.is_companion,
            Kind::Local => false,
        };
        is_main_file && self.mode == Mode::Compile
    }

    pub fn claim(&self, config: &Path, servers: Vec<String>) -> Claim {
        Claim {
            agent: self.agent.name().into(),
            config: config.into(),
            asked: self.asked.clone(),
            servers,
        }
    }

    pub fn secrets(&self) -> Setting<Secrets> {
        let usual = self.agent.settings.secrets.or(self.view.config.secrets());
        Setting { flag: self.asked.secrets, usual: usual.unwrap_or(Secrets::Inline) }
    }

    pub fn target(&self) -> Target<'_> {
        Target {
            view: &self.table_view,
            agent: self.agent.name(),
            shape: self.place.shape,
            kind: self.place.kind,
            audience: self.audience,
            via: match self.audience {
                // Only a server's own key in the team's file counts there.
                Audience::Team => Setting { flag: None, usual: Via::Direct },
                _ => self.via(),
            },
            secrets: self.secrets(),
            port: self.asked.port,
            has_folder: self.agent.row.has_folder && !self.asked.windows,
            windows: self.asked.windows,
            is_uninstall: self.mode == Mode::Uninstall,
        }
    }
}
