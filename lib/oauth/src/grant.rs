//! Getting tokens from an issuer, and giving them back.

use serde::{Deserialize, Serialize};

use crate::store::Login;
use crate::web::{Reply, text};
use crate::{Result, now};

const RENEW_AHEAD_SECONDS: u64 = 60;

#[derive(Serialize, Deserialize)]
pub struct Tokens {
    pub access_token: String,
    pub refresh_token: Option<String>,
    obtained_at: u64,
    expires_in: Option<u64>,
}

impl Tokens {
    pub fn is_due(&self) -> bool {
        let age = now().saturating_sub(self.obtained_at);
        let is_old = |lifetime: u64| age >= lifetime - RENEW_AHEAD_SECONDS.min(lifetime / 2);
        self.refresh_token.is_some() && self.expires_in.is_some_and(is_old)
    }
}

pub enum Refresh {
    Done(Tokens),
    /// The issuer has ended the login.
    Ended,
    /// Asking again will not help, though other settings might.
    Refused,
}

pub fn exchange(login: &Login, code: &str, verifier: &str, redirect_uri: &str) -> Result<Tokens> {
    let form = [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("code_verifier", verifier),
        ("redirect_uri", redirect_uri),
    ];
    let reply = request(login, &form)?;
    tokens(&reply).ok_or_else(|| format!("no token came: {}", reply.complaint()))
}

/// An error is one that may pass.
pub fn refresh(login: &Login, token: &str) -> Result<Refresh> {
    let reply = request(login, &[("grant_type", "refresh_token"), ("refresh_token", token)])?;
    if let Some(mut tokens) = tokens(&reply) {
        tokens.refresh_token.get_or_insert_with(|| token.to_owned());
        return Ok(Refresh::Done(tokens));
    }
    match (reply.status, reply.json["error"].as_str()) {
        (429 | 500.., _) | (_, Some("server_error" | "temporarily_unavailable")) => {
            Err(reply.complaint())
        }
        (_, Some("invalid_grant")) => Ok(Refresh::Ended),
        // Many issuers refuse in words of their own.
        (400 | 401, _) | (_, Some(_)) => Ok(Refresh::Refused),
        _ => Err(reply.complaint()),
    }
}

fn request(login: &Login, form: &[(&str, &str)]) -> Result<Reply> {
    login.client.post(&login.token_endpoint, &[form, &[("resource", &login.resource)]].concat())
}

fn tokens(reply: &Reply) -> Option<Tokens> {
    let fits_a_header = |token: &String| token.bytes().all(|byte| byte.is_ascii_graphic());
    let access_token = text(&reply.json["access_token"]).filter(fits_a_header)?;
    let lifetime = &reply.json["expires_in"];
    let lifetime = lifetime.as_u64().or_else(|| lifetime.as_str()?.parse().ok());
    reply.is_success().then(|| Tokens {
        access_token,
        refresh_token: text(&reply.json["refresh_token"]),
        obtained_at: now(),
        expires_in: lifetime.filter(|seconds| *seconds > 0),
    })
}

/// RFC 7009, where the issuer offers it. A refresh token takes its access tokens with it.
pub fn revoke(login: &Login) -> Result<()> {
    let Some((url, tokens)) = login.revocation_endpoint.as_ref().zip(login.tokens.as_ref()) else {
        return Ok(());
    };
    let (kind, token) = match &tokens.refresh_token {
        Some(token) => ("refresh_token", token),
        None => ("access_token", &tokens.access_token),
    };
    let reply = login.client.post(url, &[("token", token), ("token_type_hint", kind)])?;
    if reply.is_success() { Ok(()) } else { Err(reply.complaint()) }
}
