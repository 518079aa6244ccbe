//! The bridge's settings: each from its flag, else its variables, else its default.

use aws::variable;
use ureq::http::Uri;

/// What was given on the command line.
pub struct Options {
    pub mode: Option<String>,
    pub env: Option<String>,
    pub region: Option<String>,
    pub url: Option<String>,
    pub account: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// GraphQL goes straight to a local Twisp; the other tools are the cloud's.
    Local,
    Cloud,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Mode::Local => "local",
            Mode::Cloud => "cloud",
        }
    }
}

#[derive(Clone)]
pub struct Settings {
    pub mode: Mode,
    pub env: String,
    pub region: String,
    pub url: String,
    /// The cloud tenant. Local mode can do without one.
    pub account: Option<String>,
}

impl Settings {
    pub fn resolve(options: Options) -> Result<Settings, String> {
        let mode = match first(options.mode, &["TWISP_MCP_MODE"]).as_deref() {
            None | Some("local") => Mode::Local,
            Some("cloud") => Mode::Cloud,
            Some(other) => return Err(format!("the mode must be local or cloud, not {other:?}")),
        };
        let env = first(options.env, &["TWISP_MCP_ENV", "ZONE"]).unwrap_or("dev".into());
        let region =
            first(options.region, &["TWISP_MCP_REGION", "AWS_REGION", "AWS_DEFAULT_REGION"])
                .unwrap_or("us-east-1".into());
        let url =
            first(options.url, &["TWISP_MCP_URL"]).unwrap_or_else(|| hosted_url(&region, &env));
        check_url(&url).map_err(|fault| format!("the cloud URL {} {fault}", net::redact(&url)))?;
        let account = first(options.account, &["TWISP_MCP_ACCOUNT_ID"]);
        Ok(Settings { mode, env, region, url, account })
    }

    /// The issuer of tokens for this bridge's URL. There is none for a URL that the user chose, so
    /// a token minted from AWS credentials can reach only Twisp.
    pub(crate) fn issuer(&self) -> Result<String, String> {
        let Settings { env, region, url, .. } = self;
        let lower = |text: &str| !text.is_empty() && text.bytes().all(|c| c.is_ascii_lowercase());
        let is_env = env.get(..1).is_some_and(lower)
            && env.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let is_region = matches!(region.split('-').collect::<Vec<_>>()[..], [area, place, number]
            if area.len() == 2 && lower(area) && lower(place)
                && !number.is_empty() && number.bytes().all(|c| c.is_ascii_digit()));
        if !is_env {
            Err(format!("{env:?} is not a Twisp environment such as dev or cloud"))
        } else if !is_region {
            Err(format!("{region:?} is not a commercial AWS region such as us-east-1"))
        } else if *url != hosted_url(region, env) {
            Err("a custom cloud URL needs TWISP_MCP_TOKEN_FILE or TWISP_MCP_BEARER_TOKEN; \
                 AWS credentials are exchanged only for Twisp's own URL"
                .into())
        } else {
            Ok(format!("https://auth.{region}.{env}.twisp.com/"))
        }
    }
}

fn first(flag: Option<String>, variables: &[&str]) -> Option<String> {
    let flag = flag.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    flag.or_else(|| variables.iter().find_map(|name| variable(name)))
}

fn hosted_url(region: &str, env: &str) -> String {
    format!("https://api.{region}.{env}.twisp.com/mcp")
}

fn check_url(text: &str) -> Result<(), &'static str> {
    let url =
        text.parse::<Uri>().ok().filter(|url| url.host().is_some_and(|host| !host.is_empty()));
    let url = url.ok_or("is not a URL with a host")?;
    if text.contains('#') || url.authority().is_some_and(|part| part.as_str().contains('@')) {
        return Err("may have no user name, password or fragment");
    }
    match url.scheme_str() {
        Some("https") => Ok(()),
        Some("http") if net::is_loopback(&url) => Ok(()),
        _ => Err("must be https, or http to localhost or a loopback address"),
    }
}
