//! AWS's credential services. Each names the key that it issues after what it was asked, so a test
//! sees the whole path in the key's name. `None` is a 401.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use serde_json::{Value, json};
use testkit::stand_in::{Answer, Seen};

use super::{State, signature};

const ROLES: &str = "/latest/meta-data/iam/security-credentials/";

pub fn form(text: &str) -> BTreeMap<String, String> {
    form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

/// The key `tmp-<name>`, in the fields that the portal and `aws login` use.
pub fn temporary(name: &str) -> Value {
    json!({
        "accessKeyId": format!("tmp-{name}"),
        "secretAccessKey": format!("SECRET-tmp-{name}"),
        "sessionToken": format!("SECRET+token/tmp-{name}=="),
    })
}

pub fn answer(state: &State, request: &Seen) -> Option<Answer> {
    let local = |name: &str| {
        let keys = temporary(name);
        Answer::json(json!({
            "Code": "Success",
            "AccessKeyId": keys["accessKeyId"],
            "SecretAccessKey": keys["secretAccessKey"],
            "Token": keys["sessionToken"],
            "Expiration": state.rfc3339(state.lifetime),
        }))
    };
    match (&*request.method, request.path()) {
        ("POST", "/" | "/sts/") => Some(sts(state, request)),
        ("GET", "/federation/credentials") => portal(state, request),
        ("POST", "/token") => oidc(request),
        ("POST", "/v1/token") => sign_in(request),
        ("GET", "/container") => {
            Some(local(request.header("authorization").strip_prefix("SECRET-")?))
        }
        ("PUT", "/latest/api/token") => {
            request.header("x-aws-ec2-metadata-token-ttl-seconds").parse::<u32>().ok()?;
            Some(Answer::new(200, "SECRET-v2"))
        }
        ("GET", ROLES) => Some(Answer::new(200, "web\n")),
        ("GET", path) => {
            let version = request.header("x-aws-ec2-metadata-token").strip_prefix("SECRET-");
            Some(local(&format!("{}-{}", path.strip_prefix(ROLES)?, version.unwrap_or("v1"))))
        }
        _ => None,
    }
}

fn sts(state: &State, request: &Seen) -> Answer {
    let fields = form(&request.body);
    let (action, role) = (&fields["Action"], fields["RoleArn"].rsplit('/').next().unwrap());
    let caller = match fields.get("WebIdentityToken") {
        Some(token) => token.strip_prefix("SECRET-").map(str::to_owned),
        None => signature::of_request(state, request),
    };
    let Some(caller) = caller else {
        let error = "<Code>SignatureDoesNotMatch</Code><Message>token: SECRET</Message>";
        return Answer::new(403, format!("<ErrorResponse><Error>{error}</Error></ErrorResponse>"));
    };
    let (key, expiry) = (format!("tmp-{role}-by-{caller}"), state.rfc3339(state.lifetime));
    Answer::new(
        200,
        format!(
            "<{action}Response xmlns=\"https://sts.amazonaws.com/doc/2011-06-15/\"><{action}Result>\
             <Credentials><AccessKeyId>{key}</AccessKeyId><SecretAccessKey>SECRET-{key}</SecretAccessKey>\
             <SessionToken>\n  SECRET&#43;token/{key}==\n</SessionToken><Expiration>{expiry}</Expiration>\
             </Credentials></{action}Result></{action}Response>"
        ),
    )
}

fn portal(state: &State, request: &Seen) -> Option<Answer> {
    let login = request.header("x-amz-sso_bearer_token").strip_prefix("SECRET-")?;
    let query = form(request.target.split_once('?')?.1);
    let mut role = temporary(&format!("{}-{}-{login}", query["account_id"], query["role_name"]));
    role["expiration"] = (state.unix(state.lifetime) * 1000).into();
    Some(Answer::json(json!({ "roleCredentials": role })))
}

fn oidc(request: &Seen) -> Option<Answer> {
    let grant = json!({
        "clientId": "client", "clientSecret": "SECRET-client",
        "refreshToken": "SECRET-refresh", "grantType": "refresh_token",
    });
    let tokens = json!({ "accessToken": "SECRET-refreshed", "expiresIn": 3600, "refreshToken": "SECRET-next" });
    (request.json() == grant).then(|| Answer::json(tokens))
}

fn sign_in(request: &Seen) -> Option<Answer> {
    let (signed, signature) = request.header("dpop").rsplit_once('.')?;
    let decode = |text: &str| BASE64.decode(text).unwrap();
    let (header, claims) = signed.split_once('.')?;
    let [header, claims] =
        [header, claims].map(|part| serde_json::from_slice::<Value>(&decode(part)).unwrap());
    let [x, y] = ["x", "y"].map(|axis| decode(header["jwk"][axis].as_str().unwrap()));
    let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, [vec![4], x, y].concat());
    key.verify(signed.as_bytes(), &decode(signature)).ok()?;
    assert_eq!((&header["typ"], &header["alg"]), (&json!("dpop+jwt"), &json!("ES256")));
    assert_eq!(claims["htu"], format!("https://{}/v1/token", request.header("host")));
    assert_eq!((claims["htm"].as_str(), claims["jti"].as_str()?.len()), (Some("POST"), 36));

    let grant = json!({ "clientId": "client", "refreshToken": "SECRET-refresh", "grantType": "refresh_token" });
    let tokens = json!({ "accessToken": temporary("refreshed"), "expiresIn": 900, "refreshToken": "SECRET-next" });
    (request.json() == grant).then(|| Answer::json(tokens))
}
