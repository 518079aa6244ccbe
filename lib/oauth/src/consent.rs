//! The authorization request that the user's browser carries, and the response that it brings back.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};

use crate::Result;
use crate::discovery::Issuer;
use crate::store::Login;
use crate::web::{self, quotable};

/// The scope that asks for a refresh token.
pub const OFFLINE_ACCESS: &str = "offline_access";

pub struct Consent {
    pub url: String,
    pub state: String,
    /// The secret half of PKCE.
    pub verifier: String,
}

impl Consent {
    pub fn ask(issuer: &Issuer, login: &Login, redirect_uri: &str) -> Result<Consent> {
        let (state, verifier, scope) = (random()?, random()?, login.scopes.join(" "));
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()));
        let mut query = vec![
            ("response_type", "code"),
            ("client_id", &login.client.id),
            ("redirect_uri", redirect_uri),
            ("state", &state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
            ("resource", &login.resource),
        ];
        if !scope.is_empty() {
            query.push(("scope", &scope));
        }
        // OpenID providers ignore that scope otherwise.
        if login.scopes.iter().any(|scope| scope == OFFLINE_ACCESS) {
            query.push(("prompt", "consent"));
        }
        let endpoint = &issuer.authorization_endpoint;
        let separator = if endpoint.contains('?') { '&' } else { '?' };
        Ok(Consent { url: format!("{endpoint}{separator}{}", web::form(&query)), state, verifier })
    }
}

/// The code in a response. Nothing of it is believed, or shown, unless it is from this issuer.
pub fn code<'a>(issuer: &Issuer, response: &'a HashMap<String, String>) -> Result<&'a str> {
    if !response.get("iss").map_or(!issuer.names_itself, |iss| *iss == issuer.id) {
        return Err(format!("the browser's answer does not name {} as its issuer", issuer.id));
    }
    if let Some(error) = response.get("error") {
        let detail = response.get("error_description").map(|detail| format!(": {detail}"));
        let words = quotable(&format!("{error}{}", detail.unwrap_or_default()));
        return Err(format!("{} refused the sign-in: {words}", issuer.id));
    }
    response.get("code").map(String::as_str).ok_or("the browser came back without a code".into())
}

pub fn random() -> Result<String> {
    let bytes = generate::<[u8; 32]>(&SystemRandom::new());
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes.map_err(|_| "the system gave no randomness")?.expose()))
}
