//! The files that a server saves in npx's own folder, before it is locked and after.
//!
//! They are copied, not moved: an agent's direct entry may still use that folder, and npx empties it
//! at each new release. A hash from the last copy tells which side has changed since.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use config::Config;
use config::files::{self, Access, Staged, failed};
use config::text::shell_word;
use ring::digest::{SHA512, digest};
use serde::{Deserialize, Serialize};

use crate::activate::{left_behind, refuse};
use crate::install::Install;
use crate::launch::{Launch, Launcher};
use crate::manager::{Manager, npm};
use crate::place::{Group, is_variant_of};
use crate::runtime::Node;
use crate::saved::{self, Shipped};
use crate::store::{InUse, Status, Store, exclude, read_json, write_json};
use crate::{Lock, Package, Result};

const RECORD: &str = "npx.json";
const RUNNING: &str = "npx-running";

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// npx's folder for this command, whether or not it exists.
    folder: Option<PathBuf>,
    /// The command that fills that folder.
    fetch: Option<String>,
    /// The command that last copied back.
    returned_by: Option<String>,
    /// Each file's hash when it was last copied, either way.
    copied: BTreeMap<String, String>,
    /// What npx installed, for the hash of its lock.
    shipped: Option<(String, Shipped)>,
    /// Whether wmcp has run npx since the files were taken, or still does.
    is_in_use: bool,
    /// Whether the server was last started unlocked.
    is_returned: bool,
}

impl Record {
    fn read(store: &Store) -> Option<Record> {
        read_json(&store.folder.join(RECORD)).ok()?
    }

    fn write(&self, store: &Store) -> Result<()> {
        write_json(&store.folder.join(RECORD), self)
    }

    /// npx deletes what it finds in a folder that it has yet to fill.
    fn is_unfilled(&self, install: &Install) -> bool {
        let Some(theirs) = self.folder.as_ref().map(|it| it.join("node_modules")) else {
            return false;
        };
        install.lock().is_none_or(|it| !theirs.join(it.package()).is_dir())
    }

    /// `again` is the command that copies back.
    fn remedy(&self, again: &str) -> String {
        self.fetch.as_ref().map_or(again.into(), |fetch| format!("{fetch} && {again}"))
    }

    fn starts_empty(&self, saved: &Path, again: &str) -> String {
        let first = if self.fetch.is_some() { "" } else { "let an agent start it once, and " };
        format!(
            "it will start empty, since npx has yet to fetch it, and would delete a copy made \
             before that. What it saved is safe in {}. To bring that back before the server is \
             used, {first}run `{}`",
            saved.display(),
            self.remedy(again)
        )
    }

    /// Copies a file unless the last copy is still good. Returns false if the target has its own.
    fn copy(&mut self, file: &Path, from: &Path, to: &Path, has_room: bool) -> Result<bool> {
        let (source, target, key) = (from.join(file), to.join(file), saved::key(file));
        let (Some(new), old) = (saved::hash(&source)?, saved::hash(&target)?) else {
            return Ok(false);
        };
        if old.as_ref() != Some(&new) {
            if !has_room && (old.is_none() || old.as_ref() != self.copied.get(&key)) {
                return Ok(false);
            }
            let content = fs::read(&source).map_err(failed("read", &source))?;
            let access =
                if files::is_private(&source) { Access::Private } else { Access::Unchanged };
            Staged::new(&target, &content, access)?.replace()?;
        }
        self.copied.insert(key, new);
        Ok(true)
    }

    /// npx's copies of the current install's files that have changed since the last copy. An agent
    /// that was open meanwhile, or has a direct entry, still saves there.
    fn newer_in_npx(&self, install: &Install) -> Result<Vec<PathBuf>> {
        let Some(folder) = &self.folder else { return Ok(Vec::new()) };
        let (theirs, shipped, mut newer) =
            (folder.join("node_modules"), install.shipped()?, Vec::new());
        for file in saved::find(&install.modules(), &shipped)? {
            if !self.is_copied(&theirs, &file) && !saved::has_room(&theirs, &shipped, &file)? {
                newer.push(theirs.join(file));
            }
        }
        Ok(newer)
    }

    fn is_copied(&self, modules: &Path, file: &Path) -> bool {
        let hash = saved::hash(&modules.join(file)).ok().flatten();
        hash.is_some() && hash.as_ref() == self.copied.get(&saved::key(file))
    }
}

/// Says that wmcp runs the server through its launcher.
pub fn in_use(store: &Store) -> Result<InUse> {
    store.create()?;
    InUse::take(&store.folder.join(RUNNING))
}

/// Copies from npx's folder, if it may have anything new. Returns whether that is the end of it.
pub fn take_saved(
    store: &Store,
    manager: &Manager,
    (install, lock): (&Install, &Lock),
    node: &Node,
    notes: &mut Vec<String>,
) -> Result<bool> {
    let mut record = match Record::read(store) {
        _ if manager.launch.launcher != Launcher::Npx => return Ok(true),
        Some(record) if !record.is_in_use && !record.is_returned => return Ok(true),
        other => other.unwrap_or_default(),
    };
    let folder = match record.folder.take() {
        Some(known) => known,
        None => npm::folders(manager, node, &install.folder)?.cache.join("_npx/any"),
    };
    let folder = record.folder.insert(folder.with_file_name(folder_name(manager.launch))).clone();
    record.fetch = fetch_command(manager.package, manager.launch);
    let idle = exclude(&store.folder.join(RUNNING))?;
    let (theirs, ours) = (folder.join("node_modules"), install.modules());
    if theirs.join(lock.package()).is_dir() {
        let own = Vec::from_iter(lock.names());
        let shipped = match versions_match(&theirs, lock) {
            true => install.shipped()?,
            false => shipped_by_npx(store, manager, node, (&folder, lock), &mut record)?,
        };
        let mut files = saved::find(&theirs, &shipped)?;
        files.retain(|file| saved::is_in(file, &own) && !record.is_copied(&theirs, file));
        if let (Some(file), None) = (files.first(), &idle) {
            return refuse(&theirs.join(file));
        }
        let shipped = install.shipped()?;
        for file in files {
            let (source, has_room) = (theirs.join(&file), saved::has_room(&ours, &shipped, &file)?);
            notes.push(match record.copy(&file, &theirs, &ours, has_room)? {
                true => format!("copied its saved {} from npx's folder", source.display()),
                false => left_behind(&source, &ours.join(&file)),
            });
        }
    }
    Record { is_in_use: idle.is_none(), is_returned: false, ..record }.write(store)?;
    Ok(idle.is_some())
}

/// As libnpmexec names it.
fn folder_name(launch: &Launch) -> String {
    let mut typed = launch.typed.clone();
    typed.sort_by_key(|spec| (!spec.starts_with('@'), spec.to_lowercase()));
    config::text::hex(&digest(&SHA512, typed.join("\n").as_bytes()).as_ref()[..8])
}

/// Fetches without starting the server. `None` if it has npm settings of its own: they may hold a
/// password, and without them another registry's package would be fetched.
fn fetch_command(package: &Package, launch: &Launch) -> Option<String> {
    let has_settings = !launch.settings.is_empty()
        || package.process.env.iter().any(|(name, _)| name.to_lowercase().starts_with("npm_"))
        || package.project.as_ref().is_some_and(|root| root.join(".npmrc").exists());
    let flags = launch.typed.iter().map(|spec| format!(" --package {}", shell_word(spec)));
    (!has_settings).then(|| format!("npx -y{} -c true", String::from_iter(flags)))
}

fn versions_match(modules: &Path, lock: &Lock) -> bool {
    lock.names().all(|name| {
        let manifest = read_json::<serde_json::Value>(&modules.join(name).join("package.json"));
        manifest.ok().flatten().is_some_and(|it| it["version"].as_str() == lock.version_of(name))
    })
}

/// Installs npx's version once more, from npm's cache, to see which files are the package's own.
fn shipped_by_npx(
    store: &Store,
    manager: &Manager,
    node: &Node,
    (folder, lock): (&Path, &Lock),
    record: &mut Record,
) -> Result<Shipped> {
    let read = |name| files::read_text(&folder.join(name));
    let mut compare = || {
        let (manifest, their_lock) = (read("package.json")?, read("package-lock.json")?);
        let hash = crate::sha256(their_lock.as_bytes());
        if let Some((_, shipped)) = record.shipped.as_ref().filter(|(known, _)| *known == hash) {
            return Ok(shipped.clone());
        }
        let scratch = store.scratch("npx-")?;
        npm::clean_install(manager, node, (&manifest, &their_lock), scratch.path(), false)?;
        let mut shipped = saved::inventory(&scratch.path().join("node_modules"), lock.names())?;
        shipped.retain(|_, hash| hash.is_some());
        Ok(record.shipped.insert((hash, shipped)).1.clone())
    };
    compare().or_else(|cause: std::io::Error| {
        crate::fail(format!(
            "cannot tell whether it has saved files in {}; if it has none, delete that folder: {cause}",
            folder.display()
        ))
    })
}

/// Copies back to npx's folder, for a server that runs as it is written again.
pub fn return_saved(store: &Store, package: &Package) -> Result<Vec<String>> {
    copy_back(store, Some(package), &package.install_command())
}

/// `package` is the server as it is now, if that is known. `again` is a command that repeats this.
fn copy_back(store: &Store, package: Option<&Package>, again: &str) -> Result<Vec<String>> {
    if store.status().current.is_none() {
        return Ok(Vec::new());
    }
    let _alone = store.lock()?;
    store.set_status(&Status { is_settled: false, ..store.status() })?;
    let mut record = Record::read(store).unwrap_or_default();
    if let (Some(folder), Some(package)) = (&mut record.folder, package)
        && let Ok(launch @ Launch { launcher: Launcher::Npx, .. }) = &package.launch
    {
        folder.set_file_name(folder_name(launch));
        record.fetch = fetch_command(package, launch);
    }
    let (theirs, mut notes) =
        (record.folder.as_ref().map(|it| it.join("node_modules")), Vec::new());
    for (at, install) in store.installs().into_iter().enumerate() {
        let (ours, shipped) = (install.modules(), install.shipped()?);
        for file in saved::find(&ours, &shipped)? {
            let source = ours.join(&file);
            let Some(theirs) = &theirs else {
                notes.push(format!("its saved {} stays where it is", source.display()));
                continue;
            };
            let target = theirs.join(&file);
            if record.is_copied(&ours, &file) && target.exists() {
                continue;
            }
            if at == 0 && record.is_unfilled(&install) {
                notes.push(record.starts_empty(&source, again));
                continue;
            }
            let has_room = saved::has_room(theirs, &shipped, &file)?;
            notes.push(match at == 0 && record.copy(&file, &ours, theirs, has_room)? {
                true => {
                    format!("copied its saved {} back to {}", source.display(), target.display())
                }
                false => left_behind(&source, &target),
            });
        }
    }
    Record { is_returned: true, returned_by: Some(again.into()), ..record }.write(store)?;
    Ok(notes)
}

/// [`return_saved`] for every server of every project. `again` is a command that repeats this.
pub fn return_all(again: &str) -> Vec<String> {
    notes_of_all(|store| copy_back(store, None, again))
}

/// What [`return_all`] would say of the servers that will start empty. Changes nothing.
pub fn empty_after_return(again: &str) -> Vec<String> {
    notes_of_all(|store| {
        let record = Record::read(store).unwrap_or_default();
        let current = store.installs().into_iter().next().filter(|it| record.is_unfilled(it));
        let Some(install) = current else { return Ok(Vec::new()) };
        let note = |file| record.starts_empty(&install.modules().join(file), again);
        Ok(install.saved()?.into_iter().map(note).collect())
    })
}

/// Each note after its server's name.
fn notes_of_all(notes_of: impl Fn(&Store) -> Result<Vec<String>>) -> Vec<String> {
    let notes = |store: Store| {
        let notes = notes_of(&store).unwrap_or_else(|error| vec![error.to_string()]);
        let name = server_of(&store);
        notes.into_iter().map(move |note| format!("{name}: {note}"))
    };
    Store::all().into_iter().flat_map(notes).collect()
}

/// A saved file that its server no longer sees.
pub struct Stranded {
    pub server: String,
    pub file: PathBuf,
    /// If it only waits for npx to fetch the server, the commands that bring it back.
    pub remedy: Option<String>,
}

pub fn stranded_files(config: &Config) -> Result<Vec<Stranded>> {
    let mut stranded = Vec::new();
    let users = config.without_project();
    let projects =
        config.project().filter(|_| config.untrusted().is_none()).map(|it| (config, Some(it)));
    for (config, root) in [(&users, None)].into_iter().chain(projects) {
        let group = Group::of(config, root);
        for name in group.names()? {
            let store = group.store(&name)?;
            let record = Record::read(&store).unwrap_or_default();
            let is_defined = config.server_names().any(|server| is_variant_of(&name, server));
            let mut installs = store.installs().into_iter().enumerate();
            let mut add =
                |file, remedy| stranded.push(Stranded { server: name.clone(), file, remedy });
            if is_defined
                && !record.is_returned
                && let Some((_, current)) = installs.next()
            {
                record.newer_in_npx(&current)?.into_iter().for_each(|file| add(file, None));
            }
            for (at, install) in installs {
                let (modules, saved) = (install.modules(), install.saved()?.into_iter());
                let again = record.returned_by.as_ref().filter(|_| is_defined && at == 0);
                let theirs = record.folder.as_ref().map(|it| it.join("node_modules"));
                for file in saved.filter(|file| !record.is_copied(&modules, file)) {
                    let is_vacant = theirs.as_ref().is_some_and(|it| !it.join(&file).exists());
                    let remedy = again.filter(|_| is_vacant).map(|again| record.remedy(again));
                    add(modules.join(file), remedy);
                }
            }
        }
    }
    Ok(stranded)
}

fn server_of(store: &Store) -> String {
    let name = store.folder.file_name().unwrap_or_default().to_string_lossy();
    name.rsplit_once('-').map_or(&*name, |(server, _hash)| server).to_owned()
}
