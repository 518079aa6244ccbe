//! Other systems have no bubblewrap, so a sandbox is refused before it needs any of this.

use std::fs::File;
use std::io::{self, ErrorKind::Unsupported};
use std::path::Path;
use std::process::Command;

#[cfg(unix)]
pub type Descriptor = std::os::fd::OwnedFd;
#[cfg(windows)]
pub type Descriptor = std::os::windows::io::OwnedHandle;

pub fn is_root() -> bool {
    false
}

pub fn kill(_: u32) {}

pub fn memory_file(_: &[u8]) -> io::Result<File> {
    Err(Unsupported.into())
}

pub fn restrict(_: &mut Command) -> io::Result<()> {
    Err(Unsupported.into())
}

pub fn inherit(_: &mut Command, _: Descriptor) -> i32 {
    -1
}

pub fn system_call_filter() -> Vec<u8> {
    Vec::new()
}

pub fn socket_in_network_of(_: u32, _: socket2::Domain) -> io::Result<socket2::Socket> {
    Err(Unsupported.into())
}

pub fn place_symlink(_: &Path, _: &Path, _: &Path) -> io::Result<()> {
    Err(Unsupported.into())
}
