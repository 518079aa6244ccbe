//! Checks SigV4 from its specification, sharing no code with the signer.

use std::collections::BTreeMap;

use ring::{digest, hmac};
use testkit::stand_in::Seen;

use super::{State, form};

struct Claim<'a> {
    /// Method, path and query, each on its line.
    start: String,
    headers: Vec<(&'a str, &'a str)>,
    body: &'a str,
    credential: &'a str,
    date: &'a str,
    token: &'a str,
    signature: &'a str,
}

/// The key that signed this request to STS.
pub fn of_request(state: &State, request: &Seen) -> Option<String> {
    let fields = request.header("authorization").strip_prefix("AWS4-HMAC-SHA256 ")?;
    let fields: BTreeMap<_, _> =
        fields.split(", ").filter_map(|field| field.split_once('=')).collect();
    let claim = Claim {
        start: format!("{}\n{}\n", request.method, request.path()),
        headers: fields["SignedHeaders"]
            .split(';')
            .map(|name| (name, request.header(name)))
            .collect(),
        body: &request.body,
        credential: fields["Credential"],
        date: request.header("x-amz-date"),
        token: request.header("x-amz-security-token"),
        signature: fields["Signature"],
    };
    verify(state, &claim)
}

/// The key that signed this `GetCallerIdentity` URL for this issuer.
pub fn of_proof(state: &State, url: &str, region: &str, issuer: &str) -> Option<String> {
    let host = format!("sts.{region}.amazonaws.com");
    let query = url.strip_prefix(&format!("https://{host}/?"))?;
    let mut signed: Vec<_> =
        query.split('&').filter(|pair| !pair.starts_with("X-Amz-Signature=")).collect();
    signed.sort();
    let fields = form(query);
    assert_eq!(fields["Action"], "GetCallerIdentity");
    assert!(fields["X-Amz-Credential"].ends_with(&format!("/{region}/sts/aws4_request")));
    let claim = Claim {
        start: format!("GET\n/\n{}", signed.join("&")),
        headers: vec![("host", &host), ("x-twisp-aws-id", issuer)],
        body: "",
        credential: &fields["X-Amz-Credential"],
        date: &fields["X-Amz-Date"],
        token: fields.get("X-Amz-Security-Token").map_or("", |token| token),
        signature: &fields["X-Amz-Signature"],
    };
    verify(state, &claim)
}

fn verify(state: &State, claim: &Claim) -> Option<String> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let hash = |text: &str| hex(digest::digest(&digest::SHA256, text.as_bytes()).as_ref());
    let mac = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let (key, scope) = claim.credential.split_once('/')?;
    let headers: String =
        claim.headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let names = claim.headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
    let canonical = format!("{}\n{headers}\n{names}\n{}", claim.start, hash(claim.body));
    let signed = format!("AWS4-HMAC-SHA256\n{}\n{scope}\n{}", claim.date, hash(&canonical));
    let signing_key = scope.split('/').fold(format!("AWS4SECRET-{key}").into_bytes(), mac);

    let [earliest, latest] =
        [-900, 900].map(|seconds| state.rfc3339(seconds).replace(['-', ':'], ""));
    let token =
        if key.starts_with("tmp-") { format!("SECRET+token/{key}==") } else { String::new() };
    let valid = hex(&mac(signing_key, &signed)) == claim.signature
        && claim.token == token
        && (&*earliest..=&*latest).contains(&claim.date);
    valid.then(|| key.to_owned())
}
