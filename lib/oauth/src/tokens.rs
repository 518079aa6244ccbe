//! An access token, and when it runs out.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::text::{quotable, seconds, string};
use crate::web::Reply;

const RENEW_AHEAD_SECONDS: u64 = 60;
/// With less than this left, a token might not last until the request arrives.
const LAST_SECONDS: u64 = 5;

#[derive(Serialize, Deserialize)]
pub struct Tokens {
    pub access_token: String,
    pub refresh_token: Option<String>,
    obtained_at: u64,
    expires_in: Option<u64>,
}

impl Tokens {
    pub fn of(reply: &Reply) -> Option<Tokens> {
        let fits_a_header = |token: &String| token.bytes().all(|byte| byte.is_ascii_graphic());
        let access_token = string(&reply.json["access_token"]).filter(fits_a_header)?;
        (reply.is_success() && Tokens::foreign_type(reply).is_none()).then(|| Tokens {
            access_token,
            refresh_token: string(&reply.json["refresh_token"]),
            obtained_at: now(),
            expires_in: seconds(&reply.json["expires_in"]),
        })
    }

    /// A token of a type that we do not know must not be used (RFC 6749, section 7.1). Some issuers
    /// name no type, and Slack names whose bearer token it is.
    pub fn foreign_type(reply: &Reply) -> Option<String> {
        let kind = string(&reply.json["token_type"])?;
        let is_bearer = ["bearer", "bot", "user"].iter().any(|it| it.eq_ignore_ascii_case(&kind));
        (!is_bearer).then(|| quotable(&kind))
    }

    pub fn is_due(&self) -> bool {
        self.ends_within(RENEW_AHEAD_SECONDS)
    }

    pub fn is_expired(&self) -> bool {
        self.ends_within(LAST_SECONDS)
    }

    /// Never in the first half of its life, however short that is.
    fn ends_within(&self, seconds: u64) -> bool {
        let age = now().saturating_sub(self.obtained_at);
        self.expires_in.is_some_and(|lifetime| age >= lifetime - seconds.min(lifetime / 2))
    }
}

/// Seconds since 1970.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
