//! A protected MCP server, and a strict authorization server that rotates refresh tokens.
//!
//! Every token and secret holds the word `SECRET`.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use testkit::stand_in::{Answer, Seen};

pub type Form = HashMap<String, String>;

#[derive(Default)]
pub struct State {
    pub resource_metadata: Value,
    pub issuer_metadata: Value,
    /// Of the good tokens. A refresh ends the ones before it.
    pub generation: usize,
    pub access_revoked: bool,
    /// Set, as real issuers do, when a spent refresh token comes back.
    pub login_revoked: bool,
    /// The status with which the token endpoint fails.
    pub token_fault: Option<u16>,
    pub scopes: String,
    /// The authorization request that the code belongs to.
    pub request: Form,
    /// As Entra can: refuses a request with this parameter, in these words.
    pub refuses: Option<(&'static str, &'static str)>,
    /// The errors with which polls for a device's token are answered, last first.
    pub device_errors: Vec<&'static str>,
    /// In place of `Bearer`.
    pub token_type: Option<&'static str>,
}

pub fn form(text: &str) -> Form {
    form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

pub fn query(url: &str) -> Form {
    form(url.split_once('?').unwrap().1)
}

/// Its one tool answers with the `Authorization` that it got.
pub fn open_server(request: &Seen) -> Answer {
    let message = request.json();
    let result = match message["method"].as_str() {
        _ if request.method != "POST" => return Answer::new(405, ""),
        _ if message.get("id").is_none() => return Answer::new(202, ""),
        Some("initialize") => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "stand-in", "version": "1" },
        }),
        Some("tools/list") => json!({ "tools": [] }),
        Some("tools/call") => {
            json!({ "content": [{ "type": "text", "text": request.header("authorization") }] })
        }
        _ => return Answer::new(400, ""),
    };
    Answer::json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
}

impl State {
    /// Calling a tool needs the scope of the same name.
    pub fn server(&self, request: &Seen) -> Answer {
        if request.path() == "/metadata" {
            return Answer::json(self.resource_metadata.clone());
        }
        let refuse = |status, detail: &str| {
            let metadata = format!("http://{}/metadata", request.header("host"));
            let challenge = format!("Bearer resource_metadata=\"{metadata}\", {detail}");
            Answer::new(status, "").header("WWW-Authenticate", &challenge)
        };
        let good = format!("Bearer SECRET-access-{}", self.generation);
        if request.header("authorization") != good || self.access_revoked || self.login_revoked {
            return refuse(401, "scope=\"read\"");
        }
        match request.json()["params"]["name"].as_str() {
            Some(tool) if !self.scopes.split(' ').any(|scope| scope == tool) => {
                refuse(403, &format!("error=\"insufficient_scope\", scope=\"{tool}\""))
            }
            _ => open_server(request),
        }
    }

    pub fn issuer(&mut self, request: &Seen) -> Answer {
        match request.path() {
            "/.well-known/oauth-authorization-server" => Answer::json(self.issuer_metadata.clone()),
            "/register" => Answer::json(json!({ "client_id": "registered" })),
            "/authorize" => {
                self.request = query(&request.target);
                let [to, state] = ["redirect_uri", "state"].map(|key| &self.request[key]);
                let answer = match self.refuses.filter(|(name, _)| self.request.contains_key(*name))
                {
                    Some((_, words)) => format!("error=access_denied&error_description={words}"),
                    None => "code=SECRET-code".to_owned(),
                };
                Answer::new(302, "").header("Location", &format!("{to}?{answer}&state={state}"))
            }
            "/device" => {
                self.request = form(&request.body);
                Answer::json(json!({
                    "device_code": "SECRET-device", "user_code": "WXYZ-1234", "interval": 1,
                    "verification_uri": format!("http://{}/#/enter", request.header("host")),
                }))
            }
            "/token" => match self.token_fault {
                Some(status) => {
                    Answer::new(status, json!({ "error_description": request.body }).to_string())
                }
                None => self.grant(request),
            },
            "/revoke" => Answer::new(200, ""),
            _ => Answer::new(404, ""),
        }
    }

    fn grant(&mut self, request: &Seen) -> Answer {
        let form = form(&request.body);
        let refuse = |error: &str| Answer::new(400, json!({ "error": error }).to_string());
        match &*form["grant_type"] {
            "refresh_token" => {
                self.login_revoked |=
                    form["refresh_token"] != format!("SECRET-refresh/{}", self.generation);
            }
            "authorization_code" => {
                let proof = digest(&SHA256, form["code_verifier"].as_bytes());
                self.login_revoked = BASE64_URL_SAFE_NO_PAD.encode(proof)
                    != self.request["code_challenge"]
                    || form["redirect_uri"] != self.request["redirect_uri"];
                // The user never grants `admin`.
                self.scopes = self.request["scope"].replace("admin", "");
            }
            // service:SECRET
            "client_credentials"
                if request.header("authorization") == "Basic c2VydmljZTpTRUNSRVQ=" =>
            {
                self.scopes = form["scope"].replace("admin", "");
            }
            _ if form.get("device_code").is_some_and(|code| code == "SECRET-device") => {
                if let Some(error) = self.device_errors.pop() {
                    return refuse(error);
                }
                self.scopes = self.request["scope"].clone();
            }
            _ => return refuse("invalid_client"),
        }
        let resource = self.resource_metadata["resource"].as_str();
        let resource = resource.filter(|_| self.refuses.is_none_or(|(name, _)| name != "resource"));
        if self.login_revoked || resource != form.get("resource").map(String::as_str) {
            return refuse("invalid_grant");
        }
        self.generation += 1;
        self.access_revoked = false;
        Answer::json(json!({
            "access_token": format!("SECRET-access-{}", self.generation),
            "refresh_token": format!("SECRET-refresh/{}", self.generation),
            "token_type": self.token_type.unwrap_or("Bearer"),
            "expires_in": 3600,
        }))
    }
}
