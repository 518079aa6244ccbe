//! The device flow (RFC 8628): the user enters a code in a browser on any machine, while we poll.

use std::thread;
use std::time::{Duration, Instant};

use config::OAuth;

use crate::client::DEVICE_GRANT;
use crate::store::Login;
use crate::text::{quotable, seconds, string};
use crate::tokens::Tokens;
use crate::url::Url;
use crate::{Result, advice, grant, params};

/// Between polls by default, and what each `slow_down` adds.
const INTERVAL: Duration = Duration::from_secs(5);
const MAX_LIFETIME_SECONDS: u64 = 30 * 60;

pub struct DeviceCode {
    /// Where the user enters `user_code`.
    pub url: String,
    pub user_code: String,
    device_code: String,
    interval: Duration,
    deadline: Instant,
}

impl DeviceCode {
    pub fn request(
        server: &Url,
        endpoint: &str,
        login: &Login,
        settings: &OAuth,
    ) -> Result<DeviceCode> {
        let scope = login.scopes.join(" ");
        let reply =
            login.client.post(endpoint, &params::apply(settings, login.asking(&scope, &[])))?;
        let field = |key| string(&reply.json[key]).filter(|_| reply.is_success());
        // The last is Google's spelling.
        let url = ["verification_uri_complete", "verification_uri", "verification_url"];
        let (Some(url), Some(user_code), Some(device_code)) =
            (url.into_iter().find_map(field), field("user_code"), field("device_code"))
        else {
            let refusal = format!("no device code came: {}", reply.describe());
            return Err(advice::with_fix(settings, refusal));
        };
        // The page is only shown, and may be a route of a single-page application.
        server.admit(&url.replacen('#', "?", 1))?;
        let duration = |key| {
            seconds(&reply.json[key]).map(|it| Duration::from_secs(it.min(MAX_LIFETIME_SECONDS)))
        };
        let lifetime = duration("expires_in").unwrap_or(Duration::from_secs(MAX_LIFETIME_SECONDS));
        Ok(DeviceCode {
            url,
            user_code: quotable(&user_code),
            device_code,
            interval: duration("interval").unwrap_or(INTERVAL).max(Duration::from_secs(1)),
            deadline: Instant::now() + lifetime,
        })
    }

    /// Returns once the user has decided, or the code has expired.
    pub fn poll(mut self, login: &Login, settings: &OAuth) -> Result<Tokens> {
        let form = [("grant_type", DEVICE_GRANT), ("device_code", &self.device_code)];
        let mut outage = None;
        while Instant::now() < self.deadline {
            thread::sleep(self.interval.min(self.deadline - Instant::now()));
            outage = match grant::request(login, &form) {
                Ok(reply) if reply.error() == Some("authorization_pending") => None,
                Ok(reply) if reply.error() == Some("slow_down") => {
                    self.interval += INTERVAL;
                    None
                }
                Ok(reply) if reply.is_transient() => Some(reply.describe()),
                Ok(reply) => return grant::issued(&reply, settings),
                Err(cause) => {
                    self.interval *= 2;
                    Some(cause)
                }
            };
        }
        Err(outage.unwrap_or_else(|| "the code was not entered in time".into()))
    }
}
