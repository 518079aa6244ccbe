//! Getting tokens from an issuer, and giving them back.

use serde::{Deserialize, Serialize};

use crate::store::Login;
use crate::web::text;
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

pub struct Failure {
    /// The issuer's error code, if asking again would not change its mind.
    pub code: Option<String>,
    pub message: String,
}

pub fn exchange(login: &Login, code: &str, verifier: &str, redirect_uri: &str) -> Result<Tokens> {
    let form = [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("code_verifier", verifier),
        ("redirect_uri", redirect_uri),
    ];
    request(login, &form, code).map_err(|failure| failure.message)
}

pub fn refresh(login: &Login, token: &str) -> std::result::Result<Tokens, Failure> {
    let mut tokens =
        request(login, &[("grant_type", "refresh_token"), ("refresh_token", token)], token)?;
    tokens.refresh_token.get_or_insert_with(|| token.to_owned());
    Ok(tokens)
}

fn request(
    login: &Login,
    form: &[(&str, &str)],
    grant: &str,
) -> std::result::Result<Tokens, Failure> {
    let form = [form, &[("resource", &login.resource)]].concat();
    let reply = login.client.post(&login.token_endpoint, &form);
    let reply = reply.map_err(|message| Failure { code: None, message })?;
    let fits_a_header = |token: &String| token.bytes().all(|byte| byte.is_ascii_graphic());
    let access_token = text(&reply.json["access_token"]).filter(fits_a_header);
    let Some(access_token) = access_token.filter(|_| reply.is_success()) else {
        let is_final = |code: &String| {
            !matches!(reply.status, 429 | 500..)
                && !matches!(&**code, "server_error" | "temporarily_unavailable")
        };
        let secrets = [grant, login.client.secret.as_deref().unwrap_or_default()];
        let message =
            format!("no token came: {}", reply.complaint(&login.token_endpoint, &secrets));
        return Err(Failure { code: text(&reply.json["error"]).filter(is_final), message });
    };
    let lifetime = &reply.json["expires_in"];
    let lifetime = lifetime.as_u64().or_else(|| lifetime.as_str()?.parse().ok());
    Ok(Tokens {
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
    let secrets = [token, login.client.secret.as_deref().unwrap_or_default()];
    if reply.is_success() { Ok(()) } else { Err(reply.complaint(url, &secrets)) }
}
