//! The next text of the config's files: the user's, a team's, and the dotenv files.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};

use compile::store::{Change, Outcome, Store};
use compile::{Notes, shown};
use config::dotenv::{self, Dotenv};
use config::hash::stable_hash;
use config::trust::{self, Trust, Version};
use config::{Config, Layer, TEAM_FILE, files, paths};
use document::{Document, Edit, Map, Syntax, newline, split_bom};
use serde_json::Value;
use toml::de::DeTable;

use super::journal::Rename;
use super::{Section, schema};
use crate::Result;
use crate::table::as_toml;

/// What a draft adds to the config.
#[derive(Default)]
pub struct Gains {
    /// The tables that are new or change, as TOML. It holds no credential.
    pub tables: String,
    /// The names of the servers that are new, under a few words on where.
    pub servers: Vec<(String, Vec<String>)>,
    pub variables: Vec<String>,
}

pub struct Draft {
    /// As it was loaded, seen from the current folder.
    pub config: Config,
    pub notes: Notes,
    pub gains: Gains,
    user: Change,
    /// What is yet to be done to the user's file, since each pass reads all of it.
    pending: Vec<Edit>,
    /// By the project's root.
    teams: BTreeMap<PathBuf, Change>,
    /// Whether trust in the team's file passes to its new text.
    pub(crate) renews_trust: bool,
    pub(super) rename: Option<Rename>,
    dotenvs: BTreeMap<PathBuf, Change>,
    /// For each table without an `env_file`, the one that it is to get; `None` once it has.
    named_dotenvs: BTreeMap<Vec<String>, Option<String>>,
}

impl Draft {
    /// A config that does not exist yet starts out with `scope = "user"`.
    pub fn open(path: &Path) -> Result<Draft> {
        Draft::open_in(path, &std::env::current_dir()?)
    }

    pub(super) fn open_in(path: &Path, folder: &Path) -> Result<Draft> {
        let mut user = Change::read(path)?;
        if user.before.is_none() {
            user.after = Some(format!("{}\nscope = \"user\"\n", schema::DIRECTIVE));
            user.private = true;
        }
        let config = Config::parse(path, user.after.as_deref().unwrap_or_default())?;
        let config = config.in_folder(folder)?;
        let (notes, gains, pending, teams, dotenvs, named_dotenvs) = Default::default();
        Ok(Draft {
            renews_trust: config.untrusted().is_none(),
            config,
            notes,
            gains,
            user,
            pending,
            teams,
            rename: None,
            dotenvs,
            named_dotenvs,
        })
    }

    /// The keys of the user's table for a project, or for no project.
    pub(super) fn keys(&self, root: Option<&Path>) -> Result<Vec<String>> {
        let Some(root) = root else { return Ok(Vec::new()) };
        let known = self.config.in_project(root, None)?.project_key().map(str::to_owned);
        let main = config::repository(root);
        let home = paths::home().and_then(|home| files::real_path(&home))?;
        let new = main
            .strip_prefix(home)
            .map_or(main.clone(), |rest| Path::new("~").iter().chain(rest).collect());
        Ok(vec!["projects".into(), known.unwrap_or(new.display().to_string())])
    }

    pub(crate) fn servers_at(&self, section: &Section) -> Result<Vec<String>> {
        let root = section.root().filter(|_| section.layer() == Layer::Local);
        Ok([self.keys(root)?, vec!["servers".into()]].concat())
    }

    /// The tables of one layer's servers, as they are written.
    pub(crate) fn servers(&mut self, section: &Section) -> Result<Map> {
        let at = self.servers_at(section)?;
        let (path, text) = self.file(section)?;
        Document::parse(&path, text, Syntax::Toml)?
            .table(&Vec::from_iter(at.iter().map(String::as_str)))
    }

    /// Adds servers' tables, or replaces them. Gives the names of those that are new.
    pub(crate) fn put_servers(&mut self, section: &Section, tables: Map) -> Result<Vec<String>> {
        if tables.is_empty() {
            return Ok(Vec::new());
        }
        let known = self.servers(section)?;
        let new = Vec::from_iter(tables.keys().filter(|name| !known.contains_key(*name)).cloned());
        let place = match section {
            Section::User => String::new(),
            Section::Team(root) => format!(" in {}", shown(&root.join(TEAM_FILE))),
            Section::Local(root) => format!(" for {}", shown(root)),
        };
        self.gains.servers.extend((!new.is_empty()).then(|| (place, new.clone())));
        self.gains.tables += if self.gains.tables.is_empty() { "" } else { "\n" };
        self.gains.tables += &as_toml(&self.servers_at(section)?, tables.clone())?;
        self.edit_servers(section, tables.into_iter().collect(), Vec::new())?;
        Ok(new)
    }

    pub(crate) fn edit_servers(
        &mut self,
        section: &Section,
        set: Vec<(String, Value)>,
        remove: Vec<String>,
    ) -> Result<()> {
        let edit = Edit { at: self.servers_at(section)?, set, remove, ..Edit::default() };
        if edit.set.is_empty() && edit.remove.is_empty() {
            return Ok(());
        }
        if section.layer() != Layer::Team {
            self.pending.push(edit);
            return Ok(());
        }
        let (path, text) = self.file(section)?;
        *text = Document::parse(&path, text, Syntax::Toml)?.edited(&[edit])?;
        Ok(())
    }

    /// Respells a key of the table `at` wherever it stands. The parser tells of one place at a
    /// time: each header or dotted key that is renamed leaves the next as the first.
    pub(super) fn rename_key(
        &mut self,
        section: &Section,
        at: &[String],
        old: &str,
        new: &str,
    ) -> Result<()> {
        let is_bare = new.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let spelled = if is_bare { new.into() } else { Value::from(new).to_string() };
        let find = |text: &str| {
            let (bom, rest) = split_bom(text);
            let root = DeTable::parse(rest).ok()?.into_inner();
            let table = at
                .iter()
                .try_fold(&root, |table, key| table.get(key.as_str())?.get_ref().as_table())?;
            let span = table.keys().find(|key| key.get_ref() == old)?.span();
            Some(bom.len() + span.start..bom.len() + span.end)
        };
        let text = self.file(section)?.1;
        while let Some(span) = find(text).filter(|_| old != new) {
            text.replace_range(span, &spelled);
        }
        Ok(())
    }

    /// Adds a key that the top level lacks.
    pub(crate) fn add_setting(&mut self, key: &str, value: &str) {
        let text = self.user.after.get_or_insert_default();
        *text = with_first_key(text, &format!("{key} = {}", Value::from(value)));
    }

    pub(crate) fn edit_user_file(&mut self, edit: Edit) {
        self.pending.push(edit);
    }

    /// The file that holds a layer, and its text so far, without the edits that are pending.
    pub(crate) fn file(&mut self, section: &Section) -> Result<(PathBuf, &mut String)> {
        let change = match section {
            Section::Team(root) => opened(&mut self.teams, root, &root.join(TEAM_FILE))?,
            _ => &mut self.user,
        };
        Ok((change.path.clone(), change.after.get_or_insert_default()))
    }

    /// The dotenv file for a layer's secrets. A project's is always beside the user's config.
    pub(crate) fn dotenv(&mut self, section: &Section) -> Result<Dotenv> {
        let layer = if section.root().is_some() { Layer::Local } else { Layer::User };
        let view = match section.root() {
            Some(root) => self.config.in_project(root, None)?,
            None => self.config.clone(),
        };
        let path = match view.dotenv_of(layer) {
            Some(dotenv) => dotenv.path.clone(),
            None => {
                let keys = self.keys(section.root())?;
                let name = keys.last().map_or("secrets.env".into(), |key| project_dotenv(key));
                let path = self.user.path.with_file_name("").join(&name);
                self.named_dotenvs.entry(keys).or_insert(Some(name));
                path
            }
        };
        let text = opened(&mut self.dotenvs, &path, &path)?.after.as_deref();
        Ok(Dotenv::of(path, text)?)
    }

    /// Changes the text of a dotenv file, and gives what it held.
    pub(crate) fn edit_dotenv(
        &mut self,
        path: &Path,
        edit: impl FnOnce(&str) -> String,
    ) -> Result<Dotenv> {
        let change = opened(&mut self.dotenvs, path, path)?;
        let old = Dotenv::of(path.into(), change.after.as_deref())?;
        change.after = Some(edit(change.after.as_deref().unwrap_or_default()));
        (change.secret, change.was_secret) = (true, true);
        change.ways_out = ", or point env_file at a file that git does not track".into();
        Ok(old)
    }

    /// Stores values in [`Draft::dotenv`], and sees to it that the config names that file.
    pub(crate) fn store(&mut self, section: &Section, values: &[(String, String)]) -> Result<()> {
        let Dotenv { path, exists, .. } = self.dotenv(section)?;
        self.gains.variables.extend(values.iter().map(|(name, _)| name.clone()));
        if !values.is_empty() || !exists {
            self.edit_dotenv(&path, |text| dotenv::with_values(text, values))?;
        }
        let keys = self.keys(section.root())?;
        match self.named_dotenvs.get_mut(&keys).and_then(Option::take) {
            Some(name) if keys.is_empty() => self.add_setting("env_file", &name),
            Some(name) => self.pending.push(Edit {
                at: keys,
                set: vec![("env_file".into(), name.into())],
                ..Edit::default()
            }),
            None => {}
        }
        Ok(())
    }

    /// Completes the texts, and fails unless they load and can be written.
    pub fn finish(&mut self) -> Result<()> {
        let (path, pending) = (self.user.path.clone(), std::mem::take(&mut self.pending));
        let text = self.user.after.get_or_insert_default();
        if !pending.is_empty() {
            *text = Document::parse(&path, text, Syntax::Toml)?.edited(&pending)?;
        }
        // To a later run, an empty file looks like one that is being saved.
        if text.is_empty() && self.user.before.as_ref().is_some_and(|before| !before.is_empty()) {
            text.push('\n');
        }
        let config = Config::parse(&path, text)?;
        self.teams.retain(|_, team| team.before.is_some() || team.after.as_deref() != Some(""));
        for (root, team) in &self.teams {
            config.in_project(root, team.after.as_deref())?.as_if_trusted()?;
        }
        let mut changes = Vec::from_iter(self.dotenvs.values_mut().filter(|it| it.alters_text()));
        changes.extend([&mut self.user].into_iter().chain(self.teams.values_mut()));
        Change::check(changes);
        match self.changes().find_map(|change| change.refusal.clone()) {
            Some(refusal) => Err(refusal.into()),
            None => Ok(()),
        }
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.changes().next().is_some()
    }

    /// The config as it will be once this is applied, but for a change of the team's file.
    pub(crate) fn preview(&self) -> Result<Config> {
        let dotenvs =
            self.dotenvs.values().map(|it| Dotenv::of(it.path.clone(), it.after.as_deref()));
        let (text, dotenvs) =
            (self.user.after.as_deref(), dotenvs.collect::<std::io::Result<_>>()?);
        Config::parse_with(&self.user.path, text.unwrap_or_default(), dotenvs)?
            .in_folder(&std::env::current_dir()?)
    }

    /// Writes the dotenv files first, so that the config never refers to what they lack.
    pub fn apply(&self, store: &Store, mut report: impl FnMut(&Change, Outcome)) -> Result<()> {
        self.rename.iter().try_for_each(|rename| rename.begin(&self.config))?;
        self.renew_trust()?;
        self.ignore_new_dotenvs()?;
        for change in self.changes() {
            report(change, store.write(&[change]).remove(0)?);
        }
        if self.user.after.as_ref().is_some_and(|text| text.contains(schema::DIRECTIVE)) {
            schema::write_beside(&self.user.path)?;
        }
        self.rename.iter().try_for_each(|rename| rename.end(&self.config))
    }

    /// The new text may read the general variables that the old one might, and no more.
    fn renew_trust(&self) -> Result<()> {
        for (root, team) in self.teams.iter().filter(|it| self.renews_trust && it.1.alters_text()) {
            let mut version = Version::new(TEAM_FILE, team.after.as_deref().unwrap_or_default());
            version.variables = Trust::of(root).variables(&Version::new(TEAM_FILE, team.text()));
            trust::accept(root, &[version])?;
        }
        Ok(())
    }

    /// The usual folder is ours, and may be added to a repository of dotfiles later.
    fn ignore_new_dotenvs(&self) -> Result<()> {
        let has_new = self.dotenvs.values().any(|it| it.before.is_none() && it.alters_text());
        let list = self.user.path.with_file_name(".gitignore");
        if has_new && self.user.path == paths::default_config()? && !list.exists() {
            files::write_private(&list, b"*.env\n")?;
        }
        Ok(())
    }

    fn changes(&self) -> impl Iterator<Item = &Change> {
        self.dotenvs
            .values()
            .chain([&self.user])
            .chain(self.teams.values())
            .filter(|it| it.alters_text())
    }
}

/// The change under `key`, which starts as the file at `path` is now.
fn opened<'a>(
    changes: &'a mut BTreeMap<PathBuf, Change>,
    key: &Path,
    path: &Path,
) -> Result<&'a mut Change> {
    Ok(match changes.entry(key.into()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert(Change::read(path)?),
    })
}

/// Two projects may have one folder name, so the whole path goes into it too.
fn project_dotenv(key: &str) -> String {
    let name = Path::new(key).file_name().unwrap_or_default().to_string_lossy();
    let name = name.replace(|c: char| !c.is_alphanumeric(), "-");
    format!("projects/{}-{:06x}.env", name.trim_matches('-'), stable_hash(key.bytes()) >> 40)
}

/// The line goes first, where it is sure to be in no table, but below a schema's directive.
fn with_first_key(text: &str, line: &str) -> String {
    let ((bom, rest), newline) = (split_bom(text), newline(text));
    let directive = rest
        .split_inclusive('\n')
        .next()
        .filter(|first| first.starts_with("#:") && first.ends_with('\n'));
    let (directive, rest) = rest.split_at(directive.map_or(0, str::len));
    let gap = if rest.starts_with(['#', '[']) { newline } else { "" };
    format!("{bom}{directive}{line}{newline}{gap}{rest}")
}
