//! File modes, owners and process groups. Windows has none of them: there a file takes its folder's
//! access list.

pub use os::*;

/// Only for a program's first lines, while it has one thread.
#[allow(unsafe_code)]
pub fn set_variable_at_start(name: &str, value: &std::ffi::OsStr) {
    // SAFETY: there is no other thread yet to read the environment.
    unsafe { std::env::set_var(name, value) };
}

/// Has Linux kill a process or its group when this is dropped, as it is however we end.
pub struct KillOnClose(
    /// Closing one end of a pipe signals the owner of the other, so either may be closed first.
    #[cfg(target_os = "linux")]
    [std::os::fd::OwnedFd; 2],
);

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
impl KillOnClose {
    pub fn new(id: u32, whole_group: bool) -> std::io::Result<KillOnClose> {
        const F_SETSIG: libc::c_int = 10;
        let (reader, writer) = std::io::pipe()?;
        let guard = KillOnClose([reader.into(), writer.into()]);
        guard.set(libc::F_SETOWN, if whole_group { -id.cast_signed() } else { id.cast_signed() });
        guard.set(F_SETSIG, libc::SIGKILL);
        guard.set(libc::F_SETFL, libc::O_ASYNC);
        Ok(guard)
    }

    pub fn disarm(self) {
        self.set(libc::F_SETFL, 0);
    }

    fn set(&self, setting: libc::c_int, value: libc::c_int) {
        for end in &self.0 {
            // SAFETY: the descriptor is open, and no setting of ours takes a pointer.
            unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(end), setting, value) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl KillOnClose {
    pub fn new(_id: u32, _whole_group: bool) -> std::io::Result<KillOnClose> {
        Ok(KillOnClose())
    }

    pub fn disarm(self) {}
}

#[cfg(unix)]
mod os {
    use std::ffi::CString;
    pub use std::fs::canonicalize;
    use std::fs::{self, DirBuilder, File, Metadata, Permissions};
    use std::io;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
    use std::path::Path;

    /// Gives the child a process group, so that its own children can be stopped with it.
    pub fn in_own_group(command: &mut std::process::Command) {
        std::os::unix::process::CommandExt::process_group(command, 0);
    }

    pub fn create_new(path: &Path, private: bool) -> io::Result<File> {
        File::options()
            .write(true)
            .create_new(true)
            .mode(if private { 0o600 } else { 0o666 })
            .open(path)
    }

    pub fn private_dir_builder() -> DirBuilder {
        let mut builder = DirBuilder::new();
        builder.mode(0o700);
        builder
    }

    /// Keeps a user's file theirs under `sudo`. Others may not give files away, and need not.
    pub fn copy_owner(file: &File, from: &Metadata) {
        let _ = fchown(file, Some(from.uid()), Some(from.gid()));
    }

    pub fn make_private(path: &Path) -> io::Result<()> {
        fs::set_permissions(path, Permissions::from_mode(0o600))
    }

    #[allow(unsafe_code)]
    pub fn check_writable(folder: &Path) -> io::Result<()> {
        let folder = CString::new(folder.as_os_str().as_encoded_bytes())?;
        // SAFETY: the string ends in a NUL, and outlives the call.
        let status = unsafe { libc::access(folder.as_ptr(), libc::W_OK) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub fn is_private(path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|it| it.mode() & 0o077 == 0)
    }

    pub fn is_executable(path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0)
    }
}

#[cfg(windows)]
mod os {
    use std::fs::{self, DirBuilder, File, Metadata};
    use std::io;
    use std::path::{Path, PathBuf};

    /// Without the `\\?\` before a drive letter, which other programs stumble over.
    pub fn canonicalize(path: &Path) -> io::Result<PathBuf> {
        let real = fs::canonicalize(path)?;
        let plain = real.to_str().and_then(|text| text.strip_prefix(r"\\?\"));
        Ok(plain.filter(|rest| rest.get(1..2) == Some(":")).map_or(real.clone(), PathBuf::from))
    }

    pub fn in_own_group(_: &mut std::process::Command) {}

    pub fn create_new(path: &Path, _private: bool) -> io::Result<File> {
        File::create_new(path)
    }

    pub fn private_dir_builder() -> DirBuilder {
        DirBuilder::new()
    }

    pub fn copy_owner(_file: &File, _from: &Metadata) {}

    pub fn make_private(_path: &Path) -> io::Result<()> {
        Ok(())
    }

    pub fn check_writable(_folder: &Path) -> io::Result<()> {
        Ok(())
    }

    pub fn is_private(_path: &Path) -> bool {
        true
    }

    pub fn is_executable(path: &Path) -> bool {
        path.is_file()
    }
}
