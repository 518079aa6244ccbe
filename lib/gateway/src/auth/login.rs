//! The work of `wmcp login` and `wmcp logout`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use config::{Auth, Connection, Grant, OAuth, Transport};
use mcp::sync::Lock;
use mcp::{Context, Object, Request, Server, method};
use oauth::{Account, Challenge, Prompt, SignOut, Trigger};
use upstream::{Credentials, Options, Outbound, Refused, Remote, Target, Upstream, Verdict};

use super::choice::oauth_settings;
use super::headers::Headers;
use crate::definitions::resolved::Resolved;

const PROBE_DEADLINE: Duration = Duration::from_secs(30);
/// No server has this tool, so calling it runs nothing.
const PROBE_TOOL: &str = "wmcp-login-probe";

/// A remote server that the user signs in to.
pub struct Login {
    name: String,
    remote: config::Remote,
    settings: OAuth,
    secrets: Vec<String>,
    /// Sends the server's own headers, and no token.
    credentials: Arc<Headers>,
    anonymous: Arc<Anonymous>,
}

impl Login {
    pub fn to(found: Resolved) -> Result<Login, String> {
        let name = found.definition.name.clone();
        if !matches!(found.definition.connection, Connection::Remote(_)) {
            return Err(format!(
                "'{name}' runs on this machine; only remote servers have a sign-in"
            ));
        }
        let server = found.definition.with_commands_run().map_err(|error| error.to_string())?;
        let Connection::Remote(remote) = server.connection else { unreachable!("checked above") };
        let settings = oauth_settings(&remote).ok_or_else(|| match remote.auth {
            Some(Auth::Aws(_)) => {
                format!("'{name}' uses your AWS identity; sign in with the AWS CLI")
            }
            _ => format!("'{name}' has its own Authorization; remove that to sign in with OAuth"),
        })?;
        let anonymous = Arc::new(Anonymous::default());
        let credentials =
            Arc::new(Headers::around(Some(anonymous.clone()), &name, &remote, found.config()));
        Ok(Login { name, remote, settings, secrets: server.secrets, credentials, anonymous })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Signs the user in with a device code, in place of a browser on this machine.
    pub fn use_device_code(&mut self) -> Result<(), String> {
        if self.settings.grant == Grant::ClientCredentials {
            return Err(format!("'{}' signs in with client credentials, not as a user", self.name));
        }
        self.settings.grant = Grant::Device;
        Ok(())
    }

    pub fn sign_in(&self, scopes: &[String], show: &dyn Fn(Prompt)) -> Result<(), String> {
        let account = self.account();
        let (challenge, fault) = self.probe(&account);
        let signed_in = account.sign_in(challenge.as_ref(), Trigger::Command { scopes }, show);
        // A server that cannot be reached is the better explanation of missing metadata.
        signed_in.map_err(|cause| fault.filter(|_| challenge.is_none()).unwrap_or(cause))
    }

    pub fn sign_out(&self) -> Result<SignOut, String> {
        self.account().sign_out()
    }

    fn account(&self) -> Account {
        Account::new(&self.remote.url, self.settings.clone())
    }

    /// Goes without a token until the server refuses: some let anyone greet them and list their
    /// tools. Gives the server's challenge, and why it could not be greeted.
    fn probe(&self, account: &Account) -> (Option<Challenge>, Option<String>) {
        let target = Target::Remote(Remote {
            headers: self.remote.headers.clone(),
            credentials: Some(self.credentials.clone()),
            legacy_sse: self.remote.transport == Transport::Sse,
            ..Remote::new(&self.remote.url)
        });
        let options =
            Options { listen: false, secrets: self.secrets.clone(), ..Options::new(&self.name) };
        let (server, context) =
            (Upstream::new(target, options), Context::detached().within(PROBE_DEADLINE));
        let heard = || self.anonymous.0.locked().take();
        if let Err(error) = server.describe(&context) {
            return (heard(), Some(error.message));
        }
        let provoke = |method, params| {
            let _ = server.call(&Request::new(method, params), &context);
            heard()
        };
        let call = Object::new().with("name", PROBE_TOOL).with("arguments", &Object::new());
        let challenge = provoke(method::LIST_TOOLS, Object::new())
            .or_else(|| provoke(method::CALL_TOOL, call))
            // It may guard only some of its tools.
            .or_else(|| account.noted_challenge());
        (challenge, None)
    }
}

/// Has no token, and keeps the challenge with which it was refused.
#[derive(Default)]
struct Anonymous(Mutex<Option<Challenge>>);

impl Credentials for Anonymous {
    fn headers(&self, _: &Outbound) -> Result<Vec<(String, String)>, String> {
        Ok(Vec::new())
    }

    fn refused(&self, refusal: &Refused) -> Verdict {
        if matches!(refusal.status, 401 | 403) {
            *self.0.locked() = Challenge::of(refusal.headers);
        }
        Verdict::Default
    }
}
