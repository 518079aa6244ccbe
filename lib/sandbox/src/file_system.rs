//! What one server would see of the file system. Nothing here needs bubblewrap.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use config::{Config, Server, files, paths};

use crate::grants::{Access, Grant, Grants, Place};
use crate::mounts::Mounts;
use crate::runtime::{Runtime, Search};
use crate::{home, path, system};

/// WSL shows the whole file system a second time here.
const WSL_MIRROR: &str = "/mnt/wslg/distro";
/// What the system searches where `PATH` is not set.
const DEFAULT_PATH: &str = "/usr/bin:/bin";

pub struct Request<'a> {
    pub server: &'a Server,
    /// The config that defines it.
    pub config: &'a Config,
    /// As it would run unconfined. Of its environment, only what it sets itself is taken.
    pub command: &'a Command,
    /// The folder of its locked package.
    pub package: Option<&'a Path>,
}

/// Its paths are real ones.
pub struct FileSystem {
    pub(crate) mounts: Mounts,
    pub(crate) grants: Grants,
    pub(crate) home: PathBuf,
    pub(crate) working: PathBuf,
    /// `None` if the command is not found.
    pub(crate) program: Option<PathBuf>,
    pub(crate) node: Option<PathBuf>,
}

impl FileSystem {
    /// Makes the server's home. An error's text can follow the server's name.
    pub fn of(request: &Request) -> Result<FileSystem, String> {
        let Request { server, config, command, package } = request;
        let written = server.sandbox.as_ref().ok_or("it has no sandbox")?;
        let Folders { home, working, hidden } =
            Folders::prepare(request).map_err(|cause| cause.to_string())?;
        let grants =
            Grants::resolve(written, Place { folder: &working, project: config.project() })?;

        let untrusted = &[&grants.untrusted[..], std::slice::from_ref(&home)].concat();
        let search = Search { path: &search_path(command), folder: &working, untrusted };
        let program = search.find(command.get_program());
        let args = Vec::from_iter(command.get_args().map(OsString::from));
        let Runtime { files: runtime, node } =
            program.as_ref().map(|program| search.runtime(program, &args)).unwrap_or_default();

        let mut mounts = Mounts::new();
        // A socket has no read-only form, and bubblewrap 0.4 cannot mount over one.
        let (plain, special): (Vec<_>, Vec<_>) =
            grants.list.iter().partition(|it| it.path.real.is_dir() || it.path.real.is_file());
        plain.iter().for_each(|grant| mounts.grant(&grant.path, grant.access));
        special.iter().for_each(|grant| mounts.need(&grant.path));
        let system = system::paths().into_iter().filter_map(|path| path::follow(&path));
        let system = system.filter(|path| path.link_out_of(untrusted).is_none());
        system.chain(runtime).for_each(|path| mounts.need(&path));
        for hidden in &hidden {
            mounts.hide(hidden, hidden.is_dir());
        }
        for (folder, access) in [(*package, Access::Read), (Some(&home), Access::Write)] {
            if let Some(folder) = folder.and_then(path::follow) {
                mounts.grant(&folder, access);
            }
        }
        mounts.enter(&working);
        mounts.enter(&files::real_path(&paths::untilde("~")).unwrap_or_default());
        Ok(FileSystem { mounts, grants, home, working, program, node })
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The paths that its `read` and `write` lead to. Those that are hidden have no access.
    pub fn granted(&self) -> impl Iterator<Item = (&Path, Option<Access>)> {
        let paths = self.grants.list.iter().map(|Grant { path, .. }| path.real.as_path());
        paths.map(|path| (path, self.mounts.access(path)))
    }

    /// What the server can do with a file or folder.
    pub fn access(&self, path: &Path) -> Option<Access> {
        self.mounts.access(&files::real_path(path).ok()?)
    }

    /// Makes what it is granted of the user's home appear in its own.
    pub(crate) fn link_into_home(&self) -> io::Result<()> {
        // `pip install --user` puts packages there, and Python looks for them below `HOME`.
        let user_site = paths::untilde("~/.local/lib");
        let mut visible = Vec::from_iter(self.grants.list.iter().map(|it| it.named.as_path()));
        visible.extend(self.mounts.access(&user_site).map(|_| user_site.as_path()));
        home::link_into(&self.home, visible)
    }
}

fn search_path(command: &Command) -> OsString {
    let own = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value);
    own.map(OsString::from).or_else(|| env::var_os("PATH")).unwrap_or(DEFAULT_PATH.into())
}

/// Real paths.
struct Folders {
    home: PathBuf,
    working: PathBuf,
    /// The toolkit's own folders and files.
    hidden: Vec<PathBuf>,
}

impl Folders {
    fn prepare(request: &Request) -> io::Result<Folders> {
        let home = home::location(request.config, &request.server.name)?;
        let mut hidden =
            vec![files::prepare_state_dir()?, paths::cache_dir()?, request.config.locks_folder()];
        for config in [paths::default_config()?, paths::home_config()?] {
            hidden.extend(config.parent().map(PathBuf::from));
        }
        files::create_private_dir(&home)?;
        // Only what exists can be covered. If we cannot make a folder, nor can the server.
        hidden.iter().for_each(|folder| drop(files::create_private_dir(folder)));
        // The config and its dotenv files may be symlinks, or in a folder that `--config` names.
        let folder = request.config.path().parent();
        hidden.extend(request.config.files().into_iter().filter(|it| it.parent() == folder));
        let is_below = |file: &PathBuf| folder.is_some_and(|folder| file.starts_with(folder));
        hidden.extend(request.config.project_dotenvs().filter(is_below));
        hidden.push(WSL_MIRROR.into());
        let hidden: Vec<_> = hidden.iter().filter_map(|it| it.canonicalize().ok()).collect();

        let home = files::real_path(&home)?;
        let folder = request.command.get_current_dir().unwrap_or(".".as_ref());
        let working = match files::real_path(folder)? {
            // The gateway runs a server that has no project in the state folder.
            folder if hidden.iter().any(|hidden| folder.starts_with(hidden)) => home.clone(),
            folder if folder.is_dir() => folder,
            _ => {
                let message = format!("the server's `cwd`, {}, is not a folder", folder.display());
                return Err(io::Error::other(message));
            }
        };
        Ok(Folders { home, working, hidden })
    }
}
