//! Which credentials a server's requests carry.

use std::sync::Arc;
use std::time::Duration;

use config::{Auth, Config, Grant, OAuth, Remote};
use upstream::Credentials;

use super::bearer::Bearer;
use super::headers::{Headers, has_authorization};
use super::login_command::LoginCommand;
use super::sigv4::SigV4;

/// For one connection. Runs no command and sends nothing.
pub fn credentials(
    name: &str,
    remote: &Remote,
    config: Option<Arc<Config>>,
    may_open_browser: bool,
) -> Option<Arc<dyn Credentials>> {
    let inner: Option<Arc<dyn Credentials>> = match (&remote.auth, oauth_settings(remote)) {
        (Some(Auth::Aws(settings)), _) => Some(Arc::new(SigV4::new(settings))),
        (_, Some(settings)) => {
            let account = oauth::Account::new(&remote.url, settings);
            let (name, remote, config) = (name.to_owned(), remote.clone(), config.clone());
            let command = LoginCommand { name, remote, config };
            Some(Arc::new(Bearer::new(account, command, may_open_browser)))
        }
        (_, None) => None,
    };
    if remote.headers_command.is_empty() && remote.header_variables.is_empty() {
        return inner;
    }
    Some(Arc::new(Headers::around(inner, name, remote, config.as_deref())))
}

/// What tells one account at the server from another, beyond what its definition says.
pub fn sign_in(remote: &Remote) -> Option<String> {
    if let Some(Auth::Aws(_)) = remote.auth {
        return Some(format!("{:?}", ["AWS_PROFILE", "AWS_ACCESS_KEY_ID"].map(std::env::var_os)));
    }
    oauth::Account::new(&remote.url, oauth_settings(remote)?).sign_in_id()
}

/// How much longer a first connection may take, for a sign-in within it.
pub fn time_for_the_user(remote: &Remote) -> Duration {
    match oauth_settings(remote).map(|settings| settings.grant) {
        Some(Grant::AuthorizationCode) => oauth::BROWSER_TIMEOUT,
        _ => Duration::ZERO,
    }
}

/// OAuth is the default for a server that is given no other `Authorization`.
pub fn oauth_settings(remote: &Remote) -> Option<OAuth> {
    let authority = remote.url.split(['/', '?']).nth(2).unwrap_or_default();
    match &remote.auth {
        Some(Auth::OAuth(settings)) => Some(settings.clone()),
        None if !has_authorization(&remote.headers) && !authority.contains('@') => {
            Some(OAuth::default())
        }
        _ => None,
    }
}
