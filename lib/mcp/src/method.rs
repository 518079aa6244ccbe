//! The names of methods and notifications.

pub const INITIALIZE: &str = "initialize";
pub const DISCOVER: &str = "server/discover";
pub const PING: &str = "ping";
pub const SET_LOG_LEVEL: &str = "logging/setLevel";
pub const LISTEN: &str = "subscriptions/listen";
pub const SUBSCRIBE: &str = "resources/subscribe";
pub const UNSUBSCRIBE: &str = "resources/unsubscribe";

pub const LIST_TOOLS: &str = "tools/list";
pub const CALL_TOOL: &str = "tools/call";
pub const LIST_PROMPTS: &str = "prompts/list";
pub const GET_PROMPT: &str = "prompts/get";
pub const LIST_RESOURCES: &str = "resources/list";
pub const LIST_TEMPLATES: &str = "resources/templates/list";
pub const READ_RESOURCE: &str = "resources/read";
pub const COMPLETE: &str = "completion/complete";

pub const SAMPLE: &str = "sampling/createMessage";
pub const ELICIT: &str = "elicitation/create";
pub const LIST_ROOTS: &str = "roots/list";

pub const INITIALIZED: &str = "notifications/initialized";
pub const CANCELLED: &str = "notifications/cancelled";
pub const PROGRESS: &str = "notifications/progress";
pub const LOG: &str = "notifications/message";
pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
pub const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";
pub const RESOURCES_CHANGED: &str = "notifications/resources/list_changed";
pub const RESOURCE_UPDATED: &str = "notifications/resources/updated";
pub const ROOTS_CHANGED: &str = "notifications/roots/list_changed";

/// A list that can change, under the three names that the protocol has for it.
pub struct List {
    pub capability: &'static str,
    pub listen_filter: &'static str,
    pub notification: &'static str,
}

pub const LISTS: [List; 3] = [
    List { capability: "tools", listen_filter: "toolsListChanged", notification: TOOLS_CHANGED },
    List {
        capability: "prompts",
        listen_filter: "promptsListChanged",
        notification: PROMPTS_CHANGED,
    },
    List {
        capability: "resources",
        listen_filter: "resourcesListChanged",
        notification: RESOURCES_CHANGED,
    },
];
