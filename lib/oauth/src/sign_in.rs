//! A sign-in from start to end.

use std::thread;
use std::time::{Duration, Instant};

use config::{Grant, OAuth};

use crate::account::Account;
use crate::authorization::{Authorization, OFFLINE_ACCESS};
use crate::callback::{self, Callback};
use crate::challenge::Challenge;
use crate::client::{Client, Flow};
use crate::device::DeviceCode;
use crate::discovery::{Discovery, Issuer, discover};
use crate::prompt_lock::{self, PromptLock, Question};
use crate::store::{Login, LoginFile, VERSION};
use crate::{Result, advice, browser, grant, params};

/// How long the user has in the browser.
pub const BROWSER_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Why a sign-in is wanted.
#[derive(Clone, Copy)]
pub enum Trigger<'a> {
    /// The user asks for one, with these scopes on top of the usual ones.
    Command { scopes: &'a [String] },
    /// The server has refused a request that carried this token, or none.
    Refusal { token: Option<&'a str> },
}

/// Where the user must go.
pub struct Prompt<'a> {
    pub url: &'a str,
    /// What to enter there, in the device flow.
    pub code: Option<&'a str>,
}

struct SignIn<'a> {
    account: &'a Account,
    settings: &'a OAuth,
    store: LoginFile,
    challenge: Option<&'a Challenge>,
    trigger: Trigger<'a>,
    show: &'a dyn Fn(Prompt),
    /// The id of the login that was stored when we began.
    replaces: Option<String>,
}

impl Account {
    /// Returns once there is a new token, whichever process got it.
    pub fn sign_in(
        &self,
        challenge: Option<&Challenge>,
        trigger: Trigger,
        show: &dyn Fn(Prompt),
    ) -> Result<()> {
        let (store, settings) = (self.store()?, &self.settings);
        params::check(settings)?;
        let login = self.login(&store)?;
        if let Trigger::Refusal { token } = trigger
            && let Some(tokens) = login.as_ref().and_then(|login| login.tokens.as_ref())
            && Some(&*tokens.access_token) != token
        {
            return Ok(());
        }
        let replaces = login.map(|login| login.id);
        let sign_in = SignIn { account: self, settings, store, challenge, trigger, show, replaces };
        match settings.grant {
            Grant::AuthorizationCode => sign_in.with_browser(),
            Grant::Device => sign_in.with_device_code(),
            Grant::ClientCredentials => sign_in.as_service(),
        }
    }
}

impl SignIn<'_> {
    fn as_service(&self) -> Result<()> {
        let _lock = self.store.lock()?;
        if self.is_done_elsewhere() {
            return Ok(());
        }
        let mut login = self.new_login(&self.discover()?, Flow::ClientCredentials)?;
        login.tokens = Some(grant::client_credentials(&login, self.settings)?);
        self.store.write(&login)
    }

    fn with_device_code(&self) -> Result<()> {
        let found = self.discover()?;
        let mut login = self.new_login(&found, Flow::Device)?;
        let endpoint = &found.issuer.first_endpoint;
        let code = DeviceCode::request(&self.store.server, endpoint, &login, self.settings)?;
        (self.show)(Prompt { url: &code.url, code: Some(&code.user_code) });
        login.tokens = Some(code.poll(&login, self.settings)?);
        let _lock = self.store.lock()?;
        self.store.write(&login)
    }

    /// Opens the browser, or waits for the process that has done so.
    fn with_browser(&self) -> Result<()> {
        // The user's command waits for nobody, unless the other holds the one port it may use.
        let goes_ahead = self.is_command() && callback::fixed_port(self.settings)?.is_none();
        let mut shown = None;
        loop {
            let lock = PromptLock::take(&self.store)?;
            if self.is_done_elsewhere() {
                return Ok(());
            }
            if lock.is_some() || goes_ahead {
                return self.open_browser(lock);
            }
            let pending = prompt_lock::pending_url(&self.store);
            if let Some(url) = pending.filter(|url| shown.as_ref() != Some(url)) {
                (self.show)(Prompt { url: &url, code: None });
                if self.is_command() {
                    browser::open(&url);
                }
                shown = Some(url);
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn open_browser(&self, lock: Option<PromptLock>) -> Result<()> {
        let found = self.discover()?;
        let question = Question { issuer: found.issuer.id.clone(), scopes: found.scopes.clone() };
        if let Some(lock) = lock.as_ref().filter(|_| !self.is_command()) {
            lock.check_is_new(&question)?;
        }
        let callback = Callback::listen(self.settings)?;
        let redirect_uri = &callback.redirect_uri;
        let login = self.new_login(&found, Flow::Browser { redirect_uri })?;
        let request = Authorization::new(&found.issuer, &login, redirect_uri, self.settings);
        if let Some(lock) = &lock {
            lock.begin(&request.url)?;
        }
        (self.show)(Prompt { url: &request.url, code: None });
        browser::open(&request.url);
        let outcome = self.await_browser(&callback, &request, login);
        // Whoever takes the lock next may need the port.
        drop(callback);
        if let Some(lock) = lock {
            lock.end(question, &outcome);
        }
        outcome
    }

    fn await_browser(
        &self,
        callback: &Callback,
        request: &Authorization,
        mut login: Login,
    ) -> Result<()> {
        let deadline = Instant::now() + BROWSER_TIMEOUT;
        let redirect = loop {
            match callback.poll(&request.state, POLL_INTERVAL)? {
                Some(redirect) => break redirect,
                None if self.is_done_elsewhere() => return Ok(()),
                None if Instant::now() < deadline => {}
                None => return Err(self.timed_out()),
            }
        };
        let outcome = request.redeem(&login, &redirect.query).and_then(|tokens| {
            login.tokens = Some(tokens);
            let _lock = self.store.lock()?;
            self.store.write(&login)
        });
        redirect.finish(&outcome);
        outcome
    }

    /// An issuer that does not know the redirect URI says so only in the browser.
    fn timed_out(&self) -> String {
        let cause = "the sign-in was not finished in time";
        match (&self.settings.client_id, &self.settings.redirect_uri) {
            (Some(_), None) => format!(
                "{cause}; if the browser objected to the redirect URI, {}",
                advice::redirect_uri(self.settings)
            ),
            _ => cause.into(),
        }
    }

    fn is_command(&self) -> bool {
        matches!(self.trigger, Trigger::Command { .. })
    }

    /// Whether another process has signed in meanwhile.
    fn is_done_elsewhere(&self) -> bool {
        let login = self.account.login(&self.store).ok().flatten();
        login.is_some_and(|login| Some(login.id) != self.replaces)
    }

    /// With the scopes to ask for, in place of those that the server suggests.
    fn discover(&self) -> Result<Discovery> {
        let found = discover(&self.store.server, self.challenge, self.settings)?;
        Ok(Discovery { scopes: self.scopes(&found)?, ..found })
    }

    fn new_login(&self, found: &Discovery, flow: Flow) -> Result<Login> {
        let Discovery { resource, scopes, issuer } = found;
        Ok(Login {
            version: VERSION,
            id: config::secret::random_token(),
            resource: params::resource(self.settings, resource.clone()),
            issuer: issuer.id.clone(),
            token_endpoint: issuer.token_endpoint.clone(),
            revocation_endpoint: issuer.revocation_endpoint.clone(),
            client: Client::obtain(self.settings, issuer, flow, scopes)?,
            scopes: scopes.clone(),
            tokens: None,
        })
    }

    /// What the stored login asked this issuer for. Nothing of it may go to another issuer.
    fn earlier_scopes(&self, issuer: &Issuer) -> Result<Vec<String>> {
        match self.account.login(&self.store)? {
            Some(login) if login.issuer == issuer.id => Ok(login.scopes),
            Some(login) if self.settings.client_id.is_some() => Err(format!(
                "the server has moved from {} to {}, and its `client_id` belongs to the first; \
                 if you trust the move, run `wmcp logout` for it",
                login.issuer, issuer.id
            )),
            _ => Ok(Vec::new()),
        }
    }

    fn scopes(&self, found: &Discovery) -> Result<Vec<String>> {
        let earlier = self.earlier_scopes(&found.issuer)?;
        let challenged = self.challenge.map_or(&[][..], |challenge| &challenge.scopes);
        let usual = [&self.settings.scopes, challenged, &found.scopes];
        let usual = usual.into_iter().find(|scopes| !scopes.is_empty()).unwrap_or_default();
        let is_step_up = self.challenge.is_some_and(|challenge| challenge.insufficient_scope);
        let mut scopes = match self.trigger {
            Trigger::Command { scopes: [] } => usual.to_vec(),
            Trigger::Command { scopes } => [&earlier, usual, scopes].concat(),
            Trigger::Refusal { .. } if is_step_up => [&earlier, usual, challenged].concat(),
            Trigger::Refusal { .. } => [&earlier, usual].concat(),
        };
        // Alone, it would displace the issuer's default scopes.
        if !scopes.is_empty()
            && !self.account.is_service()
            && found.issuer.scopes.iter().any(|scope| scope == OFFLINE_ACCESS)
        {
            scopes.push(OFFLINE_ACCESS.to_owned());
        }
        scopes.sort();
        scopes.dedup();
        Ok(scopes)
    }
}
