//! Sends the stored OAuth token, and decides what to do when it is refused.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use mcp::sync::Lock;
use mcp::{log, method};
use oauth::{Account, Challenge, Occasion};
use upstream::{Chore, Credentials, Outbound, Refused, Verdict};

use super::login::Command;

const SCHEME: &str = "Bearer ";
/// Between looks for a login that is not there.
const LOOK_PAUSE: Duration = Duration::from_secs(1);
/// Between refreshes that no call is waiting for.
const REFRESH_PAUSE: Duration = Duration::from_secs(30);
/// One request may meet a missing token, then a stored one that is stale.
const MAX_RENEWALS: usize = 2;

/// Keeps no token in memory, so a login, a logout or a refresh elsewhere holds from the next request.
pub struct Bearer {
    account: Account,
    command: Command,
    may_ask: bool,
    look: Pause,
    refresh: Pause,
}

#[derive(Default)]
struct Pause(Mutex<Option<Instant>>);

impl Pause {
    fn is_over(&self) -> bool {
        self.0.locked().is_none_or(|end| end <= Instant::now())
    }

    fn last_for(&self, length: Duration) {
        *self.0.locked() = Some(Instant::now() + length);
    }
}

impl Bearer {
    pub fn new(account: Account, command: Command, may_ask: bool) -> Bearer {
        Bearer { account, command, may_ask, look: Pause::default(), refresh: Pause::default() }
    }

    /// Never fails: the server may want no token, or still take an old one. A refusal finds the cause.
    fn token(&self) -> Option<String> {
        if !self.look.is_over() {
            return None;
        }
        // Under the lock, so that a look that found nothing cannot outlast a sign-in's end.
        let mut pause = self.look.0.locked();
        let token = self.account.token().ok().flatten();
        *pause = token.is_none().then(|| Instant::now() + LOOK_PAUSE);
        drop(pause);

        let token = token?;
        if token.is_due && self.refresh.is_over() {
            match self.renew(Some(&token.value)) {
                Ok(Some(renewed)) => return Some(renewed),
                _ => self.refresh.last_for(REFRESH_PAUSE),
            }
        }
        Some(token.value)
    }

    fn renew(&self, stale: Option<&str>) -> oauth::Result<Option<String>> {
        // Exiting between the issuer's answer and the write would lose the login.
        let _chore = Chore::begin();
        self.account.renew(stale)
    }

    /// Succeeds once there is a better token. An error says what the user can do.
    fn recover(&self, refusal: &Refused, challenge: &Challenge) -> Result<(), String> {
        let token = refusal.credentials.first().and_then(|(_, value)| value.strip_prefix(SCHEME));
        let mut may_renew =
            !challenge.insufficient_scope && refusal.earlier_refusals < MAX_RENEWALS;
        // Nobody waits for a listen request, and a refused one is made again and again.
        let is_unattended = refusal.request.operation == method::LISTEN;
        if is_unattended {
            may_renew &= self.refresh.is_over();
            if may_renew {
                self.refresh.last_for(REFRESH_PAUSE);
            }
        }
        if may_renew && self.renew(token)?.is_some() {
            return Ok(());
        }
        let missing = if challenge.insufficient_scope { &challenge.scopes[..] } else { &[] };
        let command = || self.command.text(missing);
        if self.may_ask && !is_unattended {
            let show_url =
                |url: &str| log::line(&self.command.name, format_args!("sign in at {url}"));
            let signed_in =
                self.account.sign_in(Some(challenge), Occasion::Refusal { token }, &show_url);
            return signed_in
                .map_err(|cause| format!("{cause}. To try again, run `{}`", command()));
        }
        let (cause, alternative) = match (token, &challenge.resource_metadata) {
            _ if challenge.insufficient_scope => ("the sign-in does not allow this", ""),
            (Some(_), _) => ("the sign-in has ended", ""),
            (None, Some(_)) => ("it wants a sign-in", ""),
            (None, None) => ("it wants credentials", ", or check the server's `headers`"),
        };
        Err(format!("{cause}; run `{}`{alternative}", command()))
    }
}

impl Credentials for Bearer {
    fn headers(&self, _: &Outbound) -> Result<Vec<(String, String)>, String> {
        Ok(Vec::from_iter(
            self.token().map(|token| ("Authorization".into(), format!("{SCHEME}{token}"))),
        ))
    }

    fn refused(&self, refusal: &Refused) -> Verdict {
        let Refused { request, status, .. } = *refusal;
        let challenge = Challenge::of(refusal.headers)
            .filter(|challenge| status == 401 || status == 403 && challenge.insufficient_scope);
        let Some(challenge) = challenge else { return Verdict::Default };
        match self.recover(refusal, &challenge) {
            Ok(()) => {
                self.look.last_for(Duration::ZERO);
                Verdict::Retry
            }
            Err(advice) => Verdict::Fail(format!(
                "{} got HTTP {status} from {}: {advice}",
                request.operation,
                net::redact(request.url)
            )),
        }
    }
}
