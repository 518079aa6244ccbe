//! The config as seen from one folder: the user's servers, the team's and the project's, merged.

mod servers;
mod settings;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::dotenv::Dotenv;
use crate::project::{self, TEAM_FILE};
use crate::source::Source;
use crate::top_level::{self, LayerTable, Settings};
use crate::trust::{Trust, Version};
use crate::{Error, Layer, files, paths};

pub use servers::Location;

/// The files as they were when loaded.
#[derive(Clone)]
pub struct Config {
    user: Arc<UserFile>,
    /// What `${workspaceFolder}` is.
    folder: Option<PathBuf>,
    project: Option<Project>,
    servers: Vec<Merged>,
    index: HashMap<String, usize>,
    variable_names: BTreeSet<String>,
    reads_environment: bool,
    prefers_environment: bool,
}

struct UserFile {
    source: Source,
    top: LayerTable,
    settings: Settings,
    dotenv: Option<Dotenv>,
    /// Dotenv files that count as they are here, and not as they are on the disk.
    unsaved: Vec<Dotenv>,
}

#[derive(Clone)]
struct Project {
    root: PathBuf,
    /// Its place in `[projects]`, which for a linked worktree is its repository.
    named: Option<PathBuf>,
    dotenv: Option<Dotenv>,
    team: Option<Arc<TeamFile>>,
    is_trusted: bool,
    /// The general variables that the team's servers may read. `None` is all.
    granted: Option<BTreeSet<String>>,
}

struct TeamFile {
    source: Source,
    /// An error stops only the servers that the file may concern.
    content: Result<(LayerTable, Option<Dotenv>), Error>,
}

/// A server's position in a layer.
type Position = (Layer, usize);

#[derive(Clone)]
struct Merged {
    name: String,
    definition: Position,
    /// Later layers' tables that add to it, in order.
    refinements: Vec<Position>,
}

impl Config {
    /// The user's file alone.
    pub fn load(path: &Path) -> Result<Config, Error> {
        let text = files::read_if_present(path)?.ok_or_else(|| Error::NoFile(path.into()))?;
        Config::parse(path, &text)
    }

    /// The named or the usual file, as seen from `folder`. A team's file can do without the usual.
    pub fn find(named: Option<&Path>, folder: &Path) -> Result<Config, Error> {
        let path = named.map_or_else(paths::default_config, |path| Ok(path.into()))?;
        match Config::load(&path) {
            Err(missing @ Error::NoFile(_)) if named.is_none() => {
                let config = Config::parse(&path, "")?.in_folder(folder)?;
                if config.team_path().is_some() { Ok(config) } else { Err(missing) }
            }
            loaded => loaded?.in_folder(folder),
        }
    }

    /// Reads `text` as though it were the user's file at `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Config, Error> {
        Config::parse_with(path, text, Vec::new())
    }

    /// The same, as though these dotenv files had been saved too.
    pub fn parse_with(path: &Path, text: &str, unsaved: Vec<Dotenv>) -> Result<Config, Error> {
        let source = Source::new(path, text);
        let (top, settings) = top_level::read_user_file(&source)?;
        let dotenv = dotenv_beside(path, &top, &unsaved)?;
        let empty = Config {
            user: Arc::new(UserFile { source, top, settings, dotenv, unsaved }),
            folder: None,
            project: None,
            servers: Vec::new(),
            index: HashMap::new(),
            variable_names: BTreeSet::new(),
            reads_environment: true,
            prefers_environment: false,
        };
        Ok(empty.without_project())
    }

    /// With the layers of the project that `folder` is in, and of no other.
    pub fn in_folder(&self, folder: &Path) -> Result<Config, Error> {
        let folder = files::real_path(folder).map_err(files::failed("find", folder))?;
        let Some(root) = project::root(&folder, |it| self.named(it).is_some()) else {
            let folder = Some(folder).filter(|folder| !project::holds_everything(folder));
            return Ok(self.merged(folder, None));
        };
        let team = files::read_if_present(&root.join(TEAM_FILE))?;
        self.in_project(root, team.as_deref())
    }

    /// As though `root` were a project, and its team's file held `team`.
    pub fn in_project(&self, root: &Path, team: Option<&str>) -> Result<Config, Error> {
        let named = self.named(root);
        let local = named.as_ref().map(|path| &self.user.settings.projects[path].1);
        let trust = team.map(|text| (Trust::of(root), Version::new(TEAM_FILE, text)));
        let project = Project {
            root: root.into(),
            dotenv: local
                .map(|local| dotenv_beside(self.path(), local, &self.user.unsaved))
                .transpose()?
                .flatten(),
            named,
            team: team.map(|text| Arc::new(TeamFile::read(root, text))),
            is_trusted: trust.as_ref().is_none_or(|(trust, version)| trust.covers(version)),
            granted: Some(trust.map(|(trust, it)| trust.variables(&it)).unwrap_or_default()),
        };
        Ok(self.merged(Some(root.into()), Some(project)))
    }

    /// The user's file alone.
    pub fn without_project(&self) -> Config {
        self.merged(None, None)
    }

    /// Without the servers of the user's own entry for this project.
    pub fn without_local(&self) -> Config {
        let project = self.project.clone().map(|it| Project { named: None, ..it });
        let merged = self.merged(self.folder.clone(), project);
        Config { reads_environment: self.reads_environment, ..merged }
    }

    /// With `${workspaceFolder}` standing for `folder`.
    pub fn with_folder(self, folder: PathBuf) -> Config {
        Config { folder: Some(folder), ..self }
    }

    /// Blind to the environment, which may be another project's, but for such as `HOME`.
    pub fn without_environment(self) -> Config {
        Config { reads_environment: false, ..self }
    }

    /// With the environment above the general dotenv file, as `twmcp compile` has it.
    pub fn preferring_environment(self) -> Config {
        Config { prefers_environment: true, ..self }
    }

    /// To show what the team's servers would read, if they were trusted with all that they name.
    pub fn as_if_granted(mut self) -> Config {
        self.project.iter_mut().for_each(|project| project.granted = None);
        self
    }

    /// For a caller that shows or compares the team's servers, and neither runs nor writes them.
    pub fn as_if_trusted(mut self) -> Result<Config, Error> {
        if let Some(Err(error)) = self.team().map(|team| &team.content) {
            return Err(error.clone());
        }
        if let Some(project) = self.project.as_mut().filter(|project| !project.is_trusted) {
            (project.is_trusted, project.granted) = (true, None);
        }
        Ok(self)
    }

    fn merged(&self, folder: Option<PathBuf>, project: Option<Project>) -> Config {
        let (servers, index, variable_names) = Default::default();
        let config = Config {
            user: self.user.clone(),
            folder,
            project,
            servers,
            index,
            variable_names,
            reads_environment: true,
            prefers_environment: self.prefers_environment,
        };
        let (mut servers, mut index) = (Vec::<Merged>::new(), HashMap::<String, usize>::new());
        let mut variable_names = BTreeSet::new();
        for layer in [Layer::User, Layer::Team, Layer::Local] {
            let Some(table) = config.table(layer) else { continue };
            variable_names.extend(table.servers.variables.iter().cloned());
            for (at, (name, definition)) in table.servers.tables.iter().enumerate() {
                let merged =
                    Merged { name: name.clone(), definition: (layer, at), refinements: Vec::new() };
                let refinement = definition.as_ref().ok().filter(|it| !it.is_whole());
                match index.get(name) {
                    Some(&known) if refinement.is_some() => {
                        servers[known].refinements.push((layer, at));
                    }
                    Some(&known) => servers[known] = merged,
                    // A teammate, or another branch, may well lack the server that it refines.
                    None if layer != Layer::User
                        && refinement.is_some_and(|it| {
                            it.other_key.is_none() && it.enabled(None) != Some(false)
                        }) => {}
                    None => {
                        index.insert(name.clone(), servers.len());
                        servers.push(merged);
                    }
                }
            }
        }
        Config { servers, index, variable_names, ..config }
    }

    fn named(&self, folder: &Path) -> Option<PathBuf> {
        let projects = Some(&self.user.settings.projects).filter(|it| !it.is_empty())?;
        match projects.contains_key(folder) {
            true => Some(folder.into()),
            false => Some(project::repository(folder)).filter(|it| projects.contains_key(it)),
        }
    }

    fn team(&self) -> Option<&TeamFile> {
        self.project.as_ref()?.team.as_deref()
    }

    /// Whether the team's file, if there is one, parses and is trusted.
    fn team_counts(&self) -> bool {
        self.project.as_ref().is_none_or(|project| project.is_trusted)
            && self.team().is_none_or(|team| team.content.is_ok())
    }

    fn local(&self) -> Option<&(String, LayerTable)> {
        self.user.settings.projects.get(self.project.as_ref()?.named.as_ref()?)
    }

    fn table(&self, layer: Layer) -> Option<&LayerTable> {
        match layer {
            Layer::User => Some(&self.user.top),
            Layer::Team => Some(&self.team()?.content.as_ref().ok()?.0),
            Layer::Local => Some(&self.local()?.1),
        }
    }
}

impl TeamFile {
    fn read(root: &Path, text: &str) -> TeamFile {
        let source = Source::new(&root.join(TEAM_FILE), text);
        let read = || {
            let table = top_level::read_team_file(&source)?;
            let path = table.env_file.as_ref().map(|name| root.join(paths::untilde(name)));
            if path.as_ref().is_some_and(|path| !project::is_inside(root, path)) {
                return Err(
                    format!("{}: {}", source.locate(&["env_file"]), project::OUTSIDE).into()
                );
            }
            Ok((table, path.map(Dotenv::open).transpose()?))
        };
        TeamFile { content: read(), source }
    }
}

fn dotenv_beside(
    config: &Path,
    layer: &LayerTable,
    unsaved: &[Dotenv],
) -> Result<Option<Dotenv>, Error> {
    let folder = config.parent().unwrap_or(config);
    let path = layer.env_file.as_ref().map(|name| folder.join(paths::untilde(name)));
    let open = |path| {
        unsaved.iter().find(|it| it.path == path).cloned().map_or_else(|| Dotenv::open(path), Ok)
    };
    Ok(path.map(open).transpose()?)
}
