//! The variables that a confined server gets.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

pub type Environment = BTreeMap<OsString, OsString>;

/// They hold no secret, and name nothing that the sandbox lacks.
const PLAIN: &[&str] = &["PATH", "LANG", "LANGUAGE", "TZ", "TERM", "USER", "LOGNAME", "JAVA_HOME"];
/// They name a company's own certificate authorities.
#[rustfmt::skip]
pub const CERTIFICATES: &[&str] = &[
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
];
const PROXIES: &[&str] = &["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
const PROXY_EXEMPTIONS: &[&str] = &["NO_PROXY", "no_proxy"];

/// What `command` sets, over what is plain or in `pass_env`. Without `proxy_port` the server has
/// the machine's network, and so needs the machine's proxy.
pub fn of(
    command: &Command,
    pass_env: &[String],
    home: &Path,
    proxy_port: Option<u16>,
) -> Environment {
    let is_inherited = |name: &str| {
        let is_about_proxy = PROXIES.contains(&name) || PROXY_EXEMPTIONS.contains(&name);
        PLAIN.contains(&name)
            || name.starts_with("LC_")
            || CERTIFICATES.contains(&name)
            || is_about_proxy && proxy_port.is_none()
    };
    let mut variables: Environment =
        env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_inherited)).collect();
    variables.extend(pass_env.iter().filter_map(|name| Some((name.into(), env::var_os(name)?))));
    variables.insert("HOME".into(), home.into());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => variables.insert(name.into(), value.into()),
            None => variables.remove(name),
        };
    }
    if let Some(port) = proxy_port {
        let url = format!("http://127.0.0.1:{port}");
        variables.extend(PROXIES.iter().map(|name| (name.into(), (&url).into())));
        variables.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    }
    variables
}
