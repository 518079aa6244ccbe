//! The system's programs, libraries and certificates.

use std::path::PathBuf;
use std::{env, fs};

use crate::environment::CERTIFICATES;

#[rustfmt::skip]
const FOLDERS: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store",
];

/// The rest of `/etc` may hold keys and passwords, which root can read even without capabilities.
#[rustfmt::skip]
const IN_ETC: &[&str] = &[
    "alternatives", "ld.so.cache", "passwd", "group", "nsswitch.conf", "localtime", "timezone",
    "os-release", "mime.types", "gitconfig", "fonts", "chromium.d",
    "hosts", "resolv.conf", "services", "protocols",
    "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies",
    "pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf",
];

/// Runtimes whose folders in `/usr` link to `/etc/NAME` with a version after it.
const RUNTIMES_IN_ETC: &[&str] = &["java", "php"];

/// Some do not exist on this machine.
pub fn paths() -> Vec<PathBuf> {
    let mut paths: Vec<_> = FOLDERS.iter().map(PathBuf::from).collect();
    paths.extend(IN_ETC.iter().map(|name| PathBuf::from_iter(["/etc", name])));
    for entry in fs::read_dir("/etc").into_iter().flatten().flatten() {
        if RUNTIMES_IN_ETC.iter().any(|it| entry.file_name().to_string_lossy().starts_with(it)) {
            paths.push(entry.path());
        }
    }
    // Only our own variables count: a server's `env` could name any file.
    let own_roots = CERTIFICATES.iter().filter_map(env::var_os);
    paths.extend(own_roots.flat_map(|value| env::split_paths(&value).collect::<Vec<_>>()));
    paths.retain(|path| path.is_absolute());
    paths
}
