//! Signature Version 4.

use std::time::{Duration, SystemTime};

use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningInstructions, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use ureq::http::Uri;

use crate::{Credentials, Result};

pub struct Signer {
    pub credentials: Credentials,
    pub region: String,
    pub service: String,
    pub time: SystemTime,
}

/// What a signature covers. The request must carry `headers` unchanged, and may carry others.
pub struct Request<'a> {
    pub method: &'a str,
    pub url: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub body: &'a [u8],
}

impl Signer {
    /// The headers to add to the request.
    pub fn headers(&self, request: &Request) -> Result<Vec<(&'static str, String)>> {
        let (headers, _) = self.sign(request, SigningSettings::default())?.into_parts();
        Ok(headers.iter().map(|header| (header.name(), header.value().to_owned())).collect())
    }

    /// The request's URL with a signature in its query, good for `lifetime`.
    pub fn presign(&self, request: &Request, lifetime: Duration) -> Result<String> {
        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(lifetime);
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.sign(request, settings)?.params())
            .finish();
        let separator = if request.url.contains('?') { '&' } else { '?' };
        Ok(format!("{}{separator}{query}", request.url))
    }

    fn sign(&self, request: &Request, settings: SigningSettings) -> Result<SigningInstructions> {
        // The library panics without a host, and its errors may quote a header.
        request.url.parse::<Uri>().ok().filter(|url| url.host().is_some()).ok_or_else(|| {
            format!("cannot sign a request to {}: not a valid URL", net::redact(request.url))
        })?;
        let signed = || {
            let identity = self.credentials.clone().into();
            let params = SigningParams::builder()
                .identity(&identity)
                .region(&self.region)
                .name(&self.service)
                .time(self.time)
                .settings(settings)
                .build();
            let (headers, body) =
                (request.headers.iter().copied(), SignableBody::Bytes(request.body));
            let request = SignableRequest::new(request.method, request.url, headers, body).ok()?;
            Some(sign(request, &params.ok()?.into()).ok()?.into_parts().0)
        };
        self.check_credentials()?;
        signed().ok_or_else(|| "cannot sign the request: a header is malformed".into())
    }

    fn check_credentials(&self) -> Result<()> {
        let keys = &self.credentials;
        let parts =
            [keys.access_key_id(), keys.secret_access_key(), keys.session_token().unwrap_or("")];
        if parts.concat().bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(());
        }
        Err("the AWS credentials contain a blank or a character outside ASCII; copy them again"
            .into())
    }
}
