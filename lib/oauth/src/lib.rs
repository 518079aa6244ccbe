//! Signing in to a protected server, as the MCP specification lays out, and staying signed in.
//!
//! Knows no MCP message and no transport. All state is in files, so every process of the user sees
//! one login per server. Errors are sentences for users and never quote a token or a secret.
//!
//! A sign-in goes from the server's `challenge` through `discovery` and `client` registration to the
//! user's `consent`, whose code is exchanged for a `grant` and kept in the `store`.

pub mod browser;
mod callback;
mod challenge;
mod client;
mod consent;
mod discovery;
mod grant;
mod sign_in;
mod store;
mod sys;
mod turn;
mod url;
mod web;

use std::time::{Duration, SystemTime};

pub use challenge::Challenge;
use config::OAuth;
use grant::Refresh;
pub use sign_in::{Occasion, PATIENCE};
use store::{Login, Store};

pub type Result<T> = std::result::Result<T, String>;

/// The user's standing with the server at one URL.
pub struct Account {
    url: String,
    settings: OAuth,
}

pub struct Token {
    pub value: String,
    /// It is about to expire, or has, and can be refreshed.
    pub is_due: bool,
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

    /// The stored access token, which is for this account's URL alone.
    pub fn token(&self) -> Result<Option<Token>> {
        let tokens = self.login(&Store::of(&self.url)?)?.and_then(|login| login.tokens);
        Ok(tokens.map(|tokens| Token { is_due: tokens.is_due(), value: tokens.access_token }))
    }

    /// A token other than `stale`: one that another process has stored, or else a refreshed one.
    /// `None` means that only a new sign-in can help.
    pub fn renew(&self, stale: Option<&str>) -> Result<Option<String>> {
        let store = Store::of(&self.url)?;
        if self.login(&store)?.is_none() {
            return Ok(None);
        }
        let _lock = store.lock()?;
        let Some(mut login) = self.login(&store)? else { return Ok(None) };
        let Some(tokens) = &login.tokens else { return Ok(None) };
        if Some(&*tokens.access_token) != stale {
            return Ok(Some(tokens.access_token.clone()));
        }
        let Some(refresh_token) = &tokens.refresh_token else { return Ok(None) };
        // A refresh spends the old token, so first make sure that the new one can be kept.
        store.write(&login)?;
        let failed =
            |why| format!("cannot refresh the sign-in: {why}; if that lasts, sign in anew");
        login.tokens = match grant::refresh(&login, refresh_token).map_err(failed)? {
            Refresh::Done(tokens) => Some(tokens),
            Refresh::Ended => None,
            Refresh::Refused => return Ok(None),
        };
        store.write(&login)?;
        Ok(login.tokens.map(|tokens| tokens.access_token))
    }

    /// Removes the login, and asks its issuer to revoke it.
    pub fn sign_out(&self) -> Result<SignOut> {
        let store = Store::of(&self.url)?;
        let login = store.read();
        turn::forget(&store);
        if matches!(login, Ok(None)) {
            return Ok(SignOut::NotSignedIn);
        }
        let _lock = store.lock()?;
        let login = store.read();
        store.remove()?;
        let revoked = login.and_then(|login| login.as_ref().map_or(Ok(()), grant::revoke));
        Ok(revoked.map_or_else(SignOut::NotRevoked, |()| SignOut::Done))
    }

    /// The stored login, unless the settings name another client. Their secret may be newer.
    fn login(&self, store: &Store) -> Result<Option<Login>> {
        let (login, OAuth { client_id, client_secret, .. }) = (store.read()?, &self.settings);
        let Some(id) = client_id else { return Ok(login) };
        Ok(login.filter(|login| login.client.id == *id).map(|mut login| {
            login.client.secret.clone_from(client_secret);
            login
        }))
    }
}

/// Seconds since 1970.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO).as_secs()
}
