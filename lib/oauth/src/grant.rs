//! Getting tokens from an issuer, and giving them back.

use config::OAuth;

use crate::store::Login;
use crate::tokens::Tokens;
use crate::web::Reply;
use crate::{Result, advice, params};

pub enum Renewal {
    Done(Tokens),
    /// The issuer has ended the login.
    Ended,
    /// Asking again will not help, though other settings might.
    Refused,
}

/// The tokens in the reply that ends a sign-in.
pub fn issued(reply: &Reply, settings: &OAuth) -> Result<Tokens> {
    if let Some(kind) = Tokens::foreign_type(reply) {
        return Err(format!("the token is of the type `{kind}`, and only `Bearer` can be sent"));
    }
    let refusal = || advice::with_fix(settings, format!("no token came: {}", reply.describe()));
    Tokens::of(reply).ok_or_else(refusal)
}

/// RFC 6749, section 4.4.
pub fn client_credentials(login: &Login, settings: &OAuth) -> Result<Tokens> {
    let scope = login.scopes.join(" ");
    let form = login.asking(&scope, &[("grant_type", "client_credentials")]);
    issued(&login.client.post(&login.token_endpoint, &params::apply(settings, form))?, settings)
}

/// An error is one that may pass.
pub fn refresh(login: &Login, token: &str) -> Result<Renewal> {
    let reply = request(login, &[("grant_type", "refresh_token"), ("refresh_token", token)])?;
    if let Some(mut tokens) = Tokens::of(&reply) {
        tokens.refresh_token.get_or_insert_with(|| token.to_owned());
        return Ok(Renewal::Done(tokens));
    }
    match (reply.status, reply.error()) {
        _ if reply.is_transient() => Err(reply.describe()),
        (_, Some("invalid_grant")) => Ok(Renewal::Ended),
        // Many issuers refuse in words of their own.
        (400 | 401, _) | (_, Some(_)) => Ok(Renewal::Refused),
        _ => Err(reply.describe()),
    }
}

/// Trades something that the issuer gave us at its token endpoint.
pub fn request(login: &Login, form: &[(&str, &str)]) -> Result<Reply> {
    login.client.post(&login.token_endpoint, &login.asking("", form))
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
    if reply.is_success() { Ok(()) } else { Err(reply.describe()) }
}
