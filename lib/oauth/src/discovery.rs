//! From a server's URL to the authorization server that issues its tokens (RFC 9728, RFC 8414).

use serde_json::{Value, json};

use crate::url::Url;
use crate::web::{self, quotable, strings, text};
use crate::{Challenge, Result};

const MAX_ISSUERS: usize = 4;

pub struct Discovery {
    /// What tokens are asked for, exactly as the server spells it.
    pub resource: String,
    /// What the server suggests asking for.
    pub scopes: Vec<String>,
    pub issuer: Issuer,
}

/// An authorization server. Its endpoints have passed [`Url::admit`].
pub struct Issuer {
    pub id: String,
    pub authorization_endpoint: String,
    pub token_endpoint: String,
    pub registration_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    /// How clients may prove who they are.
    pub methods: Vec<String>,
    pub scopes: Vec<String>,
    pub takes_metadata_documents: bool,
    /// Whether it promises `iss` in each authorization response (RFC 9207).
    pub names_itself: bool,
    /// It publishes nothing, so it may not exist.
    pub is_guessed: bool,
}

/// Without a `challenge`, the server has not refused us, and no endpoint is guessed.
pub fn discover(server: &Url, challenge: Option<&Challenge>) -> Result<Discovery> {
    let named = challenge.and_then(|challenge| challenge.resource_metadata.clone());
    let root = format!("{}/.well-known/oauth-protected-resource", server.origin);
    let places = named.into_iter().chain([format!("{root}{}", server.path), root]);
    let Some(metadata) = first_document(server, places.collect())? else {
        let issuer = own_issuer(server, challenge.is_some())?;
        return Ok(Discovery { resource: server.canonical(), scopes: Vec::new(), issuer });
    };

    let resource = text(&metadata["resource"]).ok_or("the server's metadata names no resource")?;
    if !Url::secure(&resource).is_ok_and(|resource| resource.covers(server)) {
        return Err(format!(
            "the server asks for tokens that are meant for {}; if that is its proper URL, use it",
            quotable(&net::redact(&resource))
        ));
    }
    let ids = strings(&metadata["authorization_servers"]);
    let mut issuers = ids.iter().take(MAX_ISSUERS).map(|id| issuer(server, id));
    let first = issuers.next().ok_or("the server's metadata names no authorization server")?;
    let issuer = first.or_else(|error| issuers.find_map(Result::ok).ok_or(error))?;
    Ok(Discovery { resource, scopes: strings(&metadata["scopes_supported"]), issuer })
}

fn issuer(server: &Url, id: &str) -> Result<Issuer> {
    let metadata = issuer_metadata(server, &server.admit(id)?)?;
    let metadata =
        metadata.ok_or_else(|| format!("{} publishes no OAuth metadata", quotable(id)))?;
    let claimed = metadata["issuer"].as_str().unwrap_or_default();
    // Both spellings lead to the same document, and servers do mix them.
    if claimed.trim_end_matches('/') != id.trim_end_matches('/') {
        let (id, claimed) = (quotable(id), quotable(claimed));
        return Err(format!("the metadata of {id} names another issuer, `{claimed}`"));
    }
    Issuer::read(server, &metadata)
}

/// In revision 2025-03-26 a server is its own issuer, with default endpoints if it names none.
fn own_issuer(server: &Url, may_guess: bool) -> Result<Issuer> {
    let origin = &server.origin;
    let Some(metadata) = issuer_metadata(server, &Url::secure(origin)?)? else {
        if !may_guess {
            return Err("the server asks for no sign-in, and offers none".into());
        }
        let defaults = json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "code_challenge_methods_supported": ["S256"],
        });
        return Ok(Issuer { is_guessed: true, ..Issuer::read(server, &defaults)? });
    };
    match metadata["issuer"].as_str() {
        // Only an issuer itself can say where its codes may be sent.
        Some(other) if server.admit(other)?.origin != *origin => issuer(server, other),
        _ => Issuer::read(server, &metadata),
    }
}

fn issuer_metadata(server: &Url, Url { origin, path, .. }: &Url) -> Result<Option<Value>> {
    let places = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    first_document(server, places)
}

/// A place that fails is passed over, but then "none" is no safe answer.
fn first_document(server: &Url, mut places: Vec<String>) -> Result<Option<Value>> {
    places.dedup();
    let mut none = Ok(None);
    for place in places {
        match web::document(server, &place) {
            // Some servers answer every path with a status or an error of their own.
            Ok(Some(found)) if found.get("resource").or(found.get("issuer")).is_some() => {
                return Ok(Some(found));
            }
            Ok(_) => {}
            Err(error) => none = none.and(Err(error)),
        }
    }
    none
}

impl Issuer {
    fn read(server: &Url, metadata: &Value) -> Result<Issuer> {
        let id = text(&metadata["issuer"]).ok_or("the OAuth metadata names no issuer")?;
        server.admit(&id)?;
        let endpoint =
            |key: &str| text(&metadata[key]).map(|url| server.admit(&url).map(|_| url)).transpose();
        let required = |key| endpoint(key)?.ok_or_else(|| format!("{id} names no {key}"));
        if !strings(&metadata["code_challenge_methods_supported"]).iter().any(|it| it == "S256") {
            return Err(format!("{id} does not offer PKCE with S256, which keeps a sign-in safe"));
        }
        Ok(Issuer {
            authorization_endpoint: required("authorization_endpoint")?,
            token_endpoint: required("token_endpoint")?,
            registration_endpoint: endpoint("registration_endpoint")?,
            revocation_endpoint: endpoint("revocation_endpoint")?,
            methods: strings(&metadata["token_endpoint_auth_methods_supported"]),
            scopes: strings(&metadata["scopes_supported"]),
            takes_metadata_documents: metadata["client_id_metadata_document_supported"] == true,
            names_itself: metadata["authorization_response_iss_parameter_supported"] == true,
            is_guessed: false,
            id,
        })
    }
}
