//! Using, renewing and ending the stored login for one server.

use config::{Grant, OAuth};

use crate::challenge::Challenge;
use crate::grant::{self, Renewal};
use crate::store::{Login, LoginFile};
use crate::{Result, prompt_lock};

/// The user's standing with the server at one URL.
pub struct Account {
    url: String,
    pub(crate) settings: OAuth,
}

pub struct Token {
    pub value: String,
    /// It is about to expire, or has, and can be renewed.
    pub is_due: bool,
    pub is_expired: bool,
}

pub enum SignOut {
    NotSignedIn,
    Done,
    /// The tokens are gone from this machine, but the issuer could not be told, for this reason.
    NotRevoked(String),
}

impl Account {
    /// Does no I/O.
    pub fn new(url: &str, settings: OAuth) -> Account {
        Account { url: url.to_owned(), settings }
    }

    pub fn grant(&self) -> Grant {
        self.settings.grant
    }

    /// Changes when a user signs in, and not when a token is refreshed.
    pub fn sign_in_id(&self) -> Option<String> {
        let store = self.store().ok().filter(|_| !self.is_service())?;
        Some(self.login(&store).ok()??.id)
    }

    /// The stored access token, which is for this account's URL alone.
    pub fn token(&self) -> Result<Option<Token>> {
        let tokens = self.login(&self.store()?)?.and_then(|login| login.tokens);
        Ok(tokens.map(|tokens| Token {
            is_due: tokens.is_due() && (self.is_service() || tokens.refresh_token.is_some()),
            is_expired: tokens.is_expired(),
            value: tokens.access_token,
        }))
    }

    /// A token other than `stale`: one that another process has stored, or else a new one.
    /// `None` means that only a new sign-in can help.
    pub fn renew(&self, stale: Option<&str>) -> Result<Option<String>> {
        let store = self.store()?;
        if self.login(&store)?.is_none() {
            return Ok(None);
        }
        let _lock = store.lock()?;
        let Some(mut login) = self.login(&store)? else { return Ok(None) };
        let Some(tokens) = &login.tokens else { return Ok(None) };
        if Some(&*tokens.access_token) != stale {
            return Ok(Some(tokens.access_token.clone()));
        }
        let refresh_token = tokens.refresh_token.clone();
        net::rotate(|| {
            let renewal = match refresh_token {
                _ if self.is_service() => {
                    grant::client_credentials(&login, &self.settings).map(Renewal::Done)
                }
                Some(token) => {
                    // A refresh spends the old token, so first make sure that the new one can be kept.
                    store.write(&login)?;
                    grant::refresh(&login, &token)
                }
                None => return Ok(None),
            };
            let failed =
                |why| format!("cannot refresh the sign-in: {why}; if that lasts, sign in anew");
            login.tokens = match renewal.map_err(failed)? {
                Renewal::Done(tokens) => Some(tokens),
                Renewal::Ended => None,
                Renewal::Refused => return Ok(None),
            };
            store.write(&login)?;
            Ok(login.tokens.map(|tokens| tokens.access_token))
        })
    }

    /// Removes the login, and asks its issuer to revoke it.
    pub fn sign_out(&self) -> Result<SignOut> {
        let store = self.store()?;
        prompt_lock::forget(&store);
        if matches!(store.read(), Ok(None)) {
            return Ok(SignOut::NotSignedIn);
        }
        let _lock = store.lock()?;
        let login = store.read();
        store.remove()?;
        let revoked = login.and_then(|login| match login {
            Some(login) => grant::revoke(&self.with_secret(login)),
            None => Ok(()),
        });
        Ok(revoked.map_or_else(SignOut::NotRevoked, |()| SignOut::Done))
    }

    /// Keeps a refusal's challenge for `wmcp login`, which the server may not refuse.
    pub fn note_challenge(&self, challenge: &Challenge) {
        if challenge.resource_metadata.is_some()
            && !challenge.insufficient_scope
            && self.noted_challenge().as_ref() != Some(challenge)
            && let Ok(store) = self.store()
        {
            // Without the note, a sign-in still looks in the usual places.
            let _ = store.write_challenge(challenge);
        }
    }

    pub fn noted_challenge(&self) -> Option<Challenge> {
        self.store().ok()?.read_challenge()
    }

    /// Whether the client signs in as itself, with no user.
    pub(crate) fn is_service(&self) -> bool {
        self.settings.grant == Grant::ClientCredentials
    }

    pub(crate) fn store(&self) -> Result<LoginFile> {
        LoginFile::of(&self.url, self.settings.client_id.as_deref().filter(|_| self.is_service()))
    }

    /// The stored login, unless the settings name another client.
    pub(crate) fn login(&self, store: &LoginFile) -> Result<Option<Login>> {
        let wanted = self.settings.client_id.as_ref();
        let login = store.read()?.filter(|login| wanted.is_none_or(|id| login.client.id == *id));
        Ok(login.map(|login| self.with_secret(login)))
    }

    fn with_secret(&self, mut login: Login) -> Login {
        if self.settings.client_id.as_ref() == Some(&login.client.id) {
            login.client.configured_secret.clone_from(&self.settings.client_secret);
        }
        login
    }
}
