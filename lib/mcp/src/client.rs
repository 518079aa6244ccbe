use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use serde_json::{Value, json};

use crate::{Cancel, Error, Object, Outcome, Raw, Request, method};

/// The way back to a client.
pub trait Peer: Send + Sync {
    fn notify(&self, notification: &Request);

    /// Sends all the questions, then waits for an outcome for each, in their order.
    fn ask(&self, questions: &[&Request], cancel: &Cancel) -> Vec<Outcome>;
}

/// Who is calling: a session, or a single stateless request.
pub struct Client {
    /// Unique in this process.
    pub id: u64,
    pub info: Option<Raw>,
    pub capabilities: Object,
    /// Reaches the client outside any call. A stateless client cannot be reached so.
    pub session: Option<Weak<dyn Peer>>,
    /// The last answer to `roots/list`, until the client says that they changed.
    pub roots: Mutex<Option<Object>>,
}

impl Client {
    pub fn new(
        info: Option<Raw>,
        capabilities: Object,
        session: Option<Weak<dyn Peer>>,
    ) -> Arc<Client> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Arc::new(Client { id, info, capabilities, session, roots: Mutex::default() })
    }

    /// Whether questions can be put while a call waits, rather than by ending the call.
    pub fn answers_live(&self) -> bool {
        self.session.is_some()
    }

    /// Fails unless the client has declared that it answers such a question.
    pub fn accepts(&self, question: &Request) -> Result<(), Error> {
        let params = &question.params;
        let (capability, feature) = match &*question.method {
            method::SAMPLE => ("sampling", params.has("tools").then_some("tools")),
            method::ELICIT if params.get("mode") == Some("url") => ("elicitation", Some("url")),
            method::ELICIT => ("elicitation", Some("form")),
            method::LIST_ROOTS => ("roots", None),
            other => return Err(Error::method_not_found(other)),
        };
        let declared = self.capabilities.object(capability).is_some_and(|features| match feature {
            // Forms came before modes, so naming no mode means forms.
            Some("form") => features.has("form") || !features.has("url"),
            Some(feature) => features.has(feature),
            None => true,
        });
        if declared {
            return Ok(());
        }
        let features: Value = feature.map_or(json!({}), |feature| json!({ feature: {} }));
        let message = format!("this call needs a client that supports {capability}");
        Err(Error::new(Error::MISSING_CAPABILITY, message)
            .with_data(&json!({ "requiredCapabilities": { capability: features } })))
    }
}
