//! A sign-in from start to end.

use std::thread;
use std::time::{Duration, Instant};

use crate::callback::Callback;
use crate::client::Client;
use crate::consent::{self, Consent, OFFLINE_ACCESS};
use crate::discovery::{Discovery, Issuer, discover};
use crate::store::{Login, Store, VERSION};
use crate::turn::{self, Question, Turn};
use crate::{Account, Challenge, Result, browser, grant};

/// How long the user has in the browser.
pub const PATIENCE: Duration = Duration::from_secs(5 * 60);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Why a sign-in is wanted.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    /// The user asks for one, with these scopes on top of the usual ones.
    Command { scopes: &'a [String] },
    /// The server has refused a request that carried this token, or none.
    Refusal { token: Option<&'a str> },
}

struct SignIn<'a> {
    account: &'a Account,
    store: Store,
    challenge: Option<&'a Challenge>,
    occasion: Occasion<'a>,
    show_url: &'a dyn Fn(&str),
    /// The id of the login that was stored when we began.
    replaces: Option<String>,
}

impl Account {
    /// Returns once there is a new token, whichever process got it. `show_url` is told where the
    /// user must go.
    pub fn sign_in(
        &self,
        challenge: Option<&Challenge>,
        occasion: Occasion,
        show_url: &dyn Fn(&str),
    ) -> Result<()> {
        let store = Store::of(&self.url)?;
        let login = self.login(&store)?;
        if let Occasion::Refusal { token } = occasion
            && let Some(tokens) = login.as_ref().and_then(|login| login.tokens.as_ref())
            && Some(&*tokens.access_token) != token
        {
            return Ok(());
        }
        let replaces = login.map(|login| login.id);
        SignIn { account: self, store, challenge, occasion, show_url, replaces }.run()
    }
}

impl SignIn<'_> {
    fn run(&self) -> Result<()> {
        let mut shown = None;
        loop {
            let turn = Turn::take(&self.store)?;
            if self.is_overtaken() {
                return Ok(());
            }
            // The user's command waits for nobody, unless the other holds the one port it may use.
            if turn.is_some() || self.is_command() && self.account.settings.callback_port.is_none()
            {
                return self.lead(turn);
            }
            let pending = turn::pending_url(&self.store);
            if let Some(url) = pending.filter(|url| shown.as_ref() != Some(url)) {
                (self.show_url)(&url);
                if self.is_command() {
                    browser::open(&url);
                }
                shown = Some(url);
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn is_command(&self) -> bool {
        matches!(self.occasion, Occasion::Command { .. })
    }

    /// Whether another process has signed in meanwhile.
    fn is_overtaken(&self) -> bool {
        let login = self.account.login(&self.store).ok().flatten();
        login.is_some_and(|login| Some(login.id) != self.replaces)
    }

    fn lead(&self, turn: Option<Turn>) -> Result<()> {
        let found = discover(&self.store.server, self.challenge)?;
        let scopes = self.scopes(&found, self.earlier_scopes(&found.issuer)?);
        let Discovery { resource, issuer, .. } = found;
        let question = Question { issuer: issuer.id.clone(), scopes: scopes.clone() };
        if let Some(turn) = turn.as_ref().filter(|_| !self.is_command()) {
            turn.check_is_new(&question)?;
        }
        let callback = Callback::listen(self.account.settings.callback_port)?;
        let login = Login {
            version: VERSION,
            id: consent::random()?,
            resource,
            issuer: issuer.id.clone(),
            token_endpoint: issuer.token_endpoint.clone(),
            revocation_endpoint: issuer.revocation_endpoint.clone(),
            client: Client::obtain(
                &self.account.settings,
                &issuer,
                &callback.redirect_uri,
                &scopes,
            )?,
            scopes,
            tokens: None,
        };
        let consent = Consent::ask(&issuer, &login, &callback.redirect_uri)?;
        turn.as_ref().map_or(Ok(()), |turn| turn.begin(&consent.url))?;
        (self.show_url)(&consent.url);
        browser::open(&consent.url);
        let outcome = self.complete(callback, &consent, &issuer, login);
        if let Some(turn) = turn {
            turn.end(question, &outcome);
        }
        outcome
    }

    fn complete(
        &self,
        callback: Callback,
        consent: &Consent,
        issuer: &Issuer,
        mut login: Login,
    ) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        let visit = loop {
            match callback.poll(&consent.state, POLL_INTERVAL) {
                Some(visit) => break visit,
                None if self.is_overtaken() => return Ok(()),
                None if Instant::now() < deadline => {}
                None => return Err("the sign-in was not finished in time".into()),
            }
        };
        let outcome = consent::code(issuer, &visit.query).and_then(|code| {
            login.tokens =
                Some(grant::exchange(&login, code, &consent.verifier, &callback.redirect_uri)?);
            let _lock = self.store.lock()?;
            self.store.write(&login)
        });
        visit.finish(&outcome);
        outcome
    }

    /// What the stored login asked this issuer for. Nothing of it may go to another issuer.
    fn earlier_scopes(&self, issuer: &Issuer) -> Result<Vec<String>> {
        match self.account.login(&self.store)? {
            Some(login) if login.issuer == issuer.id => Ok(login.scopes),
            Some(login) if self.account.settings.client_id.is_some() => Err(format!(
                "the server has moved from {} to {}, and its `client_id` belongs to the first; \
                 if you trust the move, run `wmcp logout` for it",
                login.issuer, issuer.id
            )),
            _ => Ok(Vec::new()),
        }
    }

    fn scopes(&self, found: &Discovery, earlier: Vec<String>) -> Vec<String> {
        let challenged = self.challenge.map_or(&[][..], |challenge| &challenge.scopes);
        let usual = [&self.account.settings.scopes, challenged, &found.scopes];
        let usual = usual.into_iter().find(|scopes| !scopes.is_empty()).unwrap_or_default();
        let is_step_up = self.challenge.is_some_and(|challenge| challenge.insufficient_scope);
        let mut scopes = match self.occasion {
            Occasion::Command { scopes: [] } => usual.to_vec(),
            Occasion::Command { scopes } => [&earlier, usual, scopes].concat(),
            Occasion::Refusal { .. } if is_step_up => [&earlier, usual, challenged].concat(),
            Occasion::Refusal { .. } => [&earlier, usual].concat(),
        };
        // Alone, it would displace the issuer's default scopes.
        if !scopes.is_empty() && found.issuer.scopes.iter().any(|scope| scope == OFFLINE_ACCESS) {
            scopes.push(OFFLINE_ACCESS.to_owned());
        }
        scopes.sort();
        scopes.dedup();
        scopes
    }
}
