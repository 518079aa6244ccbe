//! Which certificate authorities are trusted.

use std::env;
use std::path::Path;
use std::sync::Arc;

use rustls_native_certs::{CertificateResult, load_certs_from_paths, load_native_certs};
use ureq::tls::{Certificate, TlsConfig};

/// The machine's roots (or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name), else the bundled
/// ones, plus those in the PEM file `extra_roots`.
pub fn tls_config(extra_roots: Option<&Path>) -> Result<TlsConfig, String> {
    let machine = load_native_certs();
    let mut roots = match env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()) {
        Some(path) => required(machine, &format!("SSL_CERT_FILE ({})", path.display()))?,
        None if machine.certs.is_empty() => webpki_root_certs::TLS_SERVER_ROOT_CERTS
            .iter()
            .map(|der| Certificate::from_der(der))
            .collect(),
        None => required(machine, "the system's trust store")?,
    };
    if let Some(path) = extra_roots {
        let bundle = load_certs_from_paths(Some(path), None);
        roots.extend(required(bundle, &format!("the CA bundle {}", path.display()))?);
    }
    #[allow(deprecated, reason = "ring has no post-quantum exchange, but is small and static")]
    let provider = rustls::crypto::ring::default_provider();
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .root_certs(roots.into())
        .build())
}

fn required(found: CertificateResult, source: &str) -> Result<Vec<Certificate<'static>>, String> {
    match (found.certs.is_empty(), found.errors.first()) {
        (true, Some(error)) => Err(format!("cannot load {source}: {error}")),
        (true, None) => Err(format!("{source} holds no PEM certificate")),
        _ => Ok(found.certs.iter().map(|der| Certificate::from_der(der).to_owned()).collect()),
    }
}
