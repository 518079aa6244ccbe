//! Reads the agents' settings for a sign-in.

use config::{Auth, OAuth};
use document::Map;
use serde_json::Value;

/// Where they stand: in a block, or for Codex also beside it.
const KEYS: [&str; 4] = ["oauth", "auth", "scopes", "oauth_resource"];

/// Takes the settings out of `fields`, unless the config has no key for one of them.
pub fn take(fields: &mut Map) -> Option<Auth> {
    let (mut oauth, mut understood) = (OAuth::default(), Vec::new());
    for key in KEYS {
        match fields.get(key) {
            None | Some(Value::Null | Value::Bool(_)) => continue,
            Some(Value::Object(block)) if block.get("enabled") == Some(&false.into()) => continue,
            Some(Value::Object(block)) => {
                block.iter().try_for_each(|(key, value)| set(&mut oauth, key, value))?;
            }
            Some(value) if key == "auth" && value == "oauth" => {}
            Some(value) => set(&mut oauth, key, value)?,
        }
        understood.push(key);
    }
    fields.retain(|key, _| !understood.contains(&key.as_str()));
    // With no settings, every agent signs in by itself.
    (oauth != OAuth::default()).then_some(Auth::OAuth(oauth))
}

fn set(oauth: &mut OAuth, key: &str, value: &Value) -> Option<()> {
    let text = || value.as_str().map(str::to_owned);
    match key.to_lowercase().replace('_', "").as_str() {
        "enabled" => {}
        "type" if value == "oauth" => {}
        "clientmetadataurl" => oauth.client_metadata_url = Some(text()?),
        "clientid" => oauth.client_id = Some(text()?),
        "clientsecret" => oauth.client_secret = Some(text()?),
        "callbackport" | "redirectport" => {
            oauth.callback_port = Some(value.as_u64()?.try_into().ok()?)
        }
        "redirecturi" => oauth.redirect_uri = Some(text()?),
        "oauthresource" => oauth.params.push(("resource".into(), Some(text()?))),
        "scope" | "scopes" => {
            oauth.scopes = match value {
                Value::String(list) => list.split_whitespace().map(str::to_owned).collect(),
                _ => serde_json::from_value(value.clone()).ok()?,
            };
        }
        _ => return None,
    }
    Some(())
}
