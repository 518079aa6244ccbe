//! A remote server's `auth`.

use serde_json::json;

use crate::keys::{self, Form, PAIRS, PORT, TEXT, Table, WORD, WORDS, table};
use crate::settings::Choice;
use crate::source::Node;
use crate::{Error, Grant};

#[derive(Debug, Clone, PartialEq)]
pub enum Auth {
    Aws(Aws),
    OAuth(OAuth),
}

table! {
    struct Methods {
        /// Signs requests with AWS credentials.
        aws: Option<Aws> = Form { read: read_aws, ..Aws::FORM },
        /// Settings for a sign-in through wmcp.
        oauth: Option<OAuth> = OAuth::FORM,
    }
}

table! {
    #[derive(Debug, Clone, PartialEq)]
    pub struct Aws {
        /// The service to sign for.
        service: String = TEXT,
        /// By default the URL's or the profile's.
        region: Option<String> = TEXT,
        /// An AWS profile.
        profile: Option<String> = TEXT,
    }
}

table! {
    #[derive(Debug, Clone, PartialEq)]
    pub struct OAuth {
        /// A client that is registered with the provider.
        client_id: Option<String> = WORD,
        /// Best a ${VARIABLE}.
        client_secret: Option<String> = TEXT,
        /// The URL of a client ID metadata document.
        client_metadata_url: Option<String> = TEXT,
        /// The scopes to ask for.
        scopes: Vec<String> = WORDS,
        /// The port of the redirect.
        callback_port: Option<u16> = PORT,
        /// The registered redirect, on loopback.
        redirect_uri: Option<String> = TEXT,
        /// The issuer to accept where it differs from the one named.
        issuer: Option<String> = TEXT,
        /// Parameters to add or replace; false drops one.
        params: Vec<(String, Option<String>)> = PARAMS,
        /// How to get a token.
        grant: Grant = Grant::FORM,
    }
}

/// `false` is none.
pub const AUTH: Form<Option<Auth>> =
    Form { read: read_auth, schema: || json!({"anyOf": [Methods::schema(), {"const": false}]}) };

const PARAMS: Form<Vec<(String, Option<String>)>> = Form {
    read: |params| keys::each(params, |it| (!it.is_false()).then(|| it.word()).transpose()),
    schema: PAIRS.schema,
};

fn read_auth(node: &Node) -> Result<Option<Auth>, Error> {
    if node.is_false() {
        return Ok(None);
    }
    match Methods::read(node)? {
        Methods { aws: Some(aws), oauth: None } => Ok(Some(Auth::Aws(aws))),
        Methods { aws: None, oauth: Some(oauth) } => Ok(Some(Auth::OAuth(oauth))),
        _ => Err(node.error("needs exactly one of `aws` and `oauth`")),
    }
}

fn read_aws(table: &Node) -> Result<Aws, Error> {
    let aws = Aws::read(table)?;
    if aws.service.is_empty() { Err(table.error("needs `service`")) } else { Ok(aws) }
}
