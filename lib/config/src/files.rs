//! Reading text, and replacing files so that a crash leaves the old content or the new.
//! Every error names its file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::sys;
pub use crate::sys::{is_executable, is_private};

pub const MAX_FILE_BYTES: u64 = 128 << 20;
/// Ends the name of a file that is being written.
pub const STAGED_SUFFIX: &str = ".twmcp-new";

/// A file's text, byte order mark included.
pub fn read_text(path: &Path) -> io::Result<String> {
    let read = || {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let mut bytes = Vec::new();
        if size <= MAX_FILE_BYTES {
            bytes.reserve(size as usize + 1);
            file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        }
        if size.max(bytes.len() as u64) > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("larger than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        text.ok_or_else(|| io::Error::other("not UTF-8 text; save it as UTF-8"))
    };
    read().map_err(failed("read", path))
}

pub fn read_if_present(path: &Path) -> io::Result<Option<String>> {
    match read_text(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    /// Mode 0600.
    Private,
    /// The mode and access list that the file has, or that a new one would get.
    Unchanged,
}

/// Replaces a file at mode 0600, in a folder that is made private if it has to be made.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    Staged::new(path, content, Access::Private)?.replace()
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    sys::private_dir_builder().recursive(true).create(path).map_err(failed("create", path))
}

/// Makes the state folder, and hides it from git: it holds secrets, and some keep their home in git.
pub fn prepare_state_dir() -> io::Result<PathBuf> {
    let folder = crate::paths::state_dir()?;
    let ignore = folder.join(".gitignore");
    if !ignore.exists() {
        write_private(&ignore, b"*\n")?;
    }
    Ok(folder)
}

pub fn make_private(path: &Path) -> io::Result<()> {
    sys::make_private(path).map_err(failed("protect", path))
}

/// Waits for an exclusive lock on `path`, which lasts until the result is dropped.
pub fn lock(path: &Path) -> io::Result<File> {
    create_private_dir(path.parent().unwrap_or(path))?;
    let file = File::options().create(true).append(true).read(true).open(path);
    file.and_then(|file| file.lock().map(|()| file)).map_err(failed("lock", path))
}

/// New content, on disk beside its destination. Dropping it changes nothing.
pub struct Staged {
    file: NamedTempFile,
    destination: PathBuf,
}

impl Staged {
    /// Follows symlinks, and creates missing folders, private ones for a private file.
    pub fn new(path: &Path, content: &[u8], access: Access) -> io::Result<Staged> {
        let stage = || {
            let destination = real_path(path)?;
            let (folder, prefix) = staging_place(&destination);
            let existing = replaceable(&destination)?;
            match &existing {
                Some(_) => {}
                // Some agents rewrite their file at mode 0644; then the folder still guards it.
                None if access == Access::Private => {
                    sys::private_dir_builder().recursive(true).create(folder)?;
                }
                None => fs::create_dir_all(folder)?,
            }
            let mut builder = tempfile::Builder::new();
            builder.prefix(&prefix).suffix(STAGED_SUFFIX);
            let private = access == Access::Private || existing.is_some();
            let mut file = builder.make_in(folder, |path| sys::create_new(path, private))?;
            if let Some(old) = existing {
                sys::copy_owner(file.as_file(), &old);
                copy_attributes(&destination, file.path(), access);
                if access == Access::Unchanged
                    && file.as_file().metadata()?.permissions() != old.permissions()
                {
                    file.as_file().set_permissions(old.permissions())?;
                }
            }
            file.as_file_mut().write_all(content)?;
            file.as_file().sync_all()?;
            Ok(Staged { file, destination })
        };
        stage().map_err(failed("write", path))
    }

    pub fn replace(self) -> io::Result<()> {
        finish(self.file.persist(&self.destination), &self.destination)
    }

    /// Fails with [`ErrorKind::AlreadyExists`] rather than replace a file.
    pub fn create(self) -> io::Result<()> {
        finish(self.file.persist_noclobber(&self.destination), &self.destination)
    }
}

/// Fails as a write to this real path would, and creates nothing.
pub fn check_writable(path: &Path) -> io::Result<()> {
    let check = || {
        replaceable(path)?;
        let folder = path.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(path);
        if folder.is_dir() {
            sys::check_writable(folder)
        } else {
            Err(ErrorKind::NotADirectory.into())
        }
    };
    check().map_err(failed("write", path))
}

/// What is at `path` now, unless it must not be replaced.
fn replaceable(path: &Path) -> io::Result<Option<fs::Metadata>> {
    match fs::metadata(path).ok() {
        Some(old) if !old.is_file() => Err(io::Error::other("not a regular file")),
        Some(old) if old.permissions().readonly() => {
            Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"))
        }
        existing => Ok(existing),
    }
}

/// Extended attributes, such as a security label or an access list. Not every system has them.
#[cfg(unix)]
fn copy_attributes(from: &Path, to: &Path, access: Access) {
    let names = xattr::list(from).into_iter().flatten();
    for name in names.filter(|it| access == Access::Unchanged || it != "system.posix_acl_access") {
        if let Ok(Some(value)) = xattr::get(from, &name) {
            let _ = xattr::set(to, &name, &value);
        }
    }
}

#[cfg(not(unix))]
fn copy_attributes(_: &Path, _: &Path, _: Access) {}

fn finish(renamed: Result<File, tempfile::PersistError>, path: &Path) -> io::Result<()> {
    renamed.map_err(|failure| failed("write", path)(failure.error))?;
    // Not every system can sync a folder, and the content is whole either way.
    let _ = File::open(staging_place(path).0).and_then(|folder| folder.sync_all());
    Ok(())
}

/// Removes what a killed writer of `path` left. The caller must keep other writers out.
pub fn remove_stale(path: &Path) {
    let (folder, prefix) = staging_place(path);
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name.to_str().is_some_and(|it| it.starts_with(&prefix) && it.ends_with(STAGED_SUFFIX)) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn staging_place(path: &Path) -> (&Path, String) {
    (path.parent().unwrap_or(path), format!(".{}.", path.file_name().unwrap_or_default().display()))
}

/// `path` with every symlink followed, even where the file or its folders do not exist yet.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (sys::canonicalize(&path), path.parent(), path.file_name()) {
        (Err(error), Some(folder), Some(name)) if error.kind() == ErrorKind::NotFound => {
            let folder = real_path(folder)?;
            match fs::read_link(folder.join(name)) {
                Ok(target) => real_path(&folder.join(target)),
                Err(_) => Ok(folder.join(name)),
            }
        }
        (outcome, ..) => outcome,
    }
}

/// Adds the action and the file to an error, and keeps its kind.
pub fn failed(action: &str, path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| {
        io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
    }
}

/// Moves a folder, if there is one. What is at `to` already is [set aside](set_aside).
pub fn move_folder(from: &Path, to: &Path) -> io::Result<()> {
    if from == to || !from.exists() {
        return Ok(());
    }
    set_aside(to)?;
    fs::rename(from, to).map_err(failed("move", from))
}

/// Frees a folder's name. Returns its new one, unless it held nothing.
pub fn set_aside(folder: &Path) -> io::Result<Option<PathBuf>> {
    if !folder.exists() || fs::remove_dir(folder).is_ok() {
        return Ok(None);
    }
    let mut names = (1..).map(|number| folder.with_added_extension(format!("old{number}")));
    let free = names.find(|name| !name.exists()).expect("there is no last number");
    fs::rename(folder, &free).map_err(failed("move", folder))?;
    Ok(Some(free))
}

/// The paths in a folder; none if it cannot be read.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
