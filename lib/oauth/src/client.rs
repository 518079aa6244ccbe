//! Who we are to an authorization server.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use config::OAuth;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Result;
use crate::discovery::Issuer;
use crate::web::{self, Reply, escaped, text};

const SECRET_FIELDS: [&str; 4] = ["code", "code_verifier", "refresh_token", "token"];
const BY_HAND: &str = "register one there, and give the server \
                       `auth = { oauth = { client_id = \"…\", callback_port = … } }` in the config";

#[derive(Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub secret: Option<String>,
    method: Method,
}

/// How a client proves who it is.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Method {
    None,
    ClientSecretBasic,
    ClientSecretPost,
}

impl Method {
    /// The first of `wanted` that the issuer lists, or else the very first.
    fn choose(issuer: &Issuer, wanted: [Method; 3]) -> Method {
        let is_listed = |method: &Method| issuer.methods.iter().any(|name| json!(method) == *name);
        wanted.into_iter().find(is_listed).unwrap_or(wanted[0])
    }

    fn for_secret(issuer: &Issuer) -> Method {
        Method::choose(issuer, [Method::ClientSecretBasic, Method::ClientSecretPost, Method::None])
    }
}

impl Client {
    /// The configured client, else the configured metadata document, else a new registration.
    ///
    /// No registration is used for a second sign-in: an issuer that has forgotten it would say so
    /// only in the browser, where we cannot hear it.
    pub fn obtain(
        settings: &OAuth,
        issuer: &Issuer,
        redirect_uri: &str,
        scopes: &[String],
    ) -> Result<Client> {
        match (&settings.client_id, &settings.client_metadata_url, &issuer.registration_endpoint) {
            (Some(id), ..) => Ok(Client {
                id: id.clone(),
                secret: settings.client_secret.clone(),
                method: Method::for_secret(issuer),
            }),
            (_, Some(url), _) if issuer.takes_metadata_documents => {
                Ok(Client { id: url.clone(), secret: None, method: Method::None })
            }
            (.., Some(endpoint)) => register(issuer, endpoint, redirect_uri, scopes),
            _ => Err(format!("{} does not register new clients; {BY_HAND}", issuer.id)),
        }
    }

    /// Posts a form in this client's name.
    pub fn post(&self, url: &str, form: &[(&str, &str)]) -> Result<Reply> {
        let (mut form, basic) = (form.to_vec(), self.secret.as_ref().map(|it| basic(&self.id, it)));
        let mut headers = vec![("Content-Type", "application/x-www-form-urlencoded")];
        match (self.method, self.secret.as_ref().zip(basic.as_ref())) {
            (Method::ClientSecretBasic, Some((_, basic))) => headers.push(("Authorization", basic)),
            (Method::ClientSecretPost, Some((secret, _))) => {
                form.extend([("client_id", &*self.id), ("client_secret", secret)]);
            }
            _ => form.push(("client_id", &self.id)),
        }
        let grants = form.iter().filter(|(name, _)| SECRET_FIELDS.contains(name));
        let secrets = grants.map(|(_, value)| *value).chain(self.secret.as_deref());
        Ok(web::post(url, &headers, &web::form(&form))?.hiding(secrets.chain(basic.as_deref())))
    }
}

fn basic(id: &str, secret: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", escaped(id), escaped(secret))))
}

/// RFC 7591.
fn register(issuer: &Issuer, url: &str, redirect_uri: &str, scopes: &[String]) -> Result<Client> {
    let methods = [Method::None, Method::ClientSecretBasic, Method::ClientSecretPost];
    let mut request = json!({
        "client_name": "wmcp",
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": Method::choose(issuer, methods),
    });
    if !scopes.is_empty() {
        request["scope"] = scopes.join(" ").into();
    }
    let reply = web::post(url, &[("Content-Type", "application/json")], &request.to_string())?;
    match text(&reply.json["client_id"]).filter(|_| reply.is_success()) {
        Some(id) => Ok(Client {
            id,
            secret: text(&reply.json["client_secret"]),
            method: Method::deserialize(&reply.json["token_endpoint_auth_method"])
                .unwrap_or_else(|_| Method::for_secret(issuer)),
        }),
        None if issuer.is_guessed => {
            Err("the server offers no OAuth sign-in; give it a key that it accepts in `headers`"
                .into())
        }
        None => Err(format!("cannot register a client: {}; {BY_HAND}", reply.complaint())),
    }
}
