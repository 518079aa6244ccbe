//! Which certificate authorities are trusted.
//!
//! As in OpenSSL and Go, `SSL_CERT_FILE` or `SSL_CERT_DIR` adds to the system's roots, so a company's
//! own authority is enough to name. Only both together replace them.

use std::env;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls_native_certs::{load_certs_from_paths, load_native_certs};
use ureq::tls::{Certificate, TlsConfig};

const SYSTEM_FOLDERS: [&str; 2] = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

type Roots = Vec<CertificateDer<'static>>;

/// Trusts the PEM file `extra_roots` on top of the rest.
pub fn tls_config(extra_roots: Option<&Path>) -> Result<TlsConfig, String> {
    let variables = ["SSL_CERT_FILE", "SSL_CERT_DIR"].map(env::var_os);
    let [file, folders] = variables.each_ref().map(|it| it.as_ref().filter(|it| !it.is_empty()));
    let mut roots = match (file, folders) {
        (Some(_), Some(_)) => Vec::new(),
        // The library reads the system's store only while neither is set, even to nothing.
        _ if variables == [None, None] => or_bundled(load_native_certs().certs),
        _ => or_bundled(in_folders(SYSTEM_FOLDERS)),
    };
    roots.extend(in_folders(folders.into_iter().flat_map(env::split_paths)));
    for (role, path) in [("SSL_CERT_FILE", file.map(Path::new)), ("the CA bundle", extra_roots)] {
        let Some(path) = path else { continue };
        let fault = |cause| format!("cannot load {role} ({}): {cause}", path.display());
        roots.extend(in_file(path).map_err(fault)?);
    }
    // The file is often a copy of the system's.
    roots.sort_unstable_by(|a, b| a.cmp(b));
    roots.dedup();
    #[allow(deprecated, reason = "ring has no post-quantum exchange, but is small and static")]
    let provider = rustls::crypto::ring::default_provider();
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .root_certs(roots.iter().map(|der| Certificate::from_der(der).to_owned()).into())
        .build())
}

fn or_bundled(system: Roots) -> Roots {
    if system.is_empty() { webpki_root_certs::TLS_SERVER_ROOT_CERTS.to_vec() } else { system }
}

fn in_folders(folders: impl IntoIterator<Item: AsRef<Path>>) -> Roots {
    let load = |folder: &Path| load_certs_from_paths(None, Some(folder)).certs;
    folders.into_iter().flat_map(|folder| load(folder.as_ref())).collect()
}

fn in_file(path: &Path) -> Result<Roots, String> {
    let found = load_certs_from_paths(Some(path), None);
    if !found.certs.is_empty() {
        return Ok(found.certs);
    }
    Err(found.errors.first().map_or("it holds no PEM certificate".into(), ToString::to_string))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_machine_without_roots_gets_usable_ones() {
        let mut store = rustls::RootCertStore::empty();
        let (added, refused) = store.add_parsable_certificates(super::or_bundled(Vec::new()));
        assert!(added > 50 && refused == 0, "{added} added, {refused} refused");
    }
}
