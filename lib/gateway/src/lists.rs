//! The four lists that a server can be asked for.

use mcp::{Context, Description, Error, Object, Request, Server, method, page};

pub struct List {
    pub method: &'static str,
    /// The member of the result that holds the items.
    pub key: &'static str,
    pub capability: &'static str,
    pub notification: &'static str,
}

pub const TOOLS: List = List {
    method: method::LIST_TOOLS,
    key: "tools",
    capability: "tools",
    notification: method::TOOLS_CHANGED,
};
pub const PROMPTS: List = List {
    method: method::LIST_PROMPTS,
    key: "prompts",
    capability: "prompts",
    notification: method::PROMPTS_CHANGED,
};
pub const RESOURCES: List = List {
    method: method::LIST_RESOURCES,
    key: "resources",
    capability: "resources",
    notification: method::RESOURCES_CHANGED,
};
pub const TEMPLATES: List =
    List { method: method::LIST_TEMPLATES, key: "resourceTemplates", ..RESOURCES };

pub const LISTS: [&List; 4] = [&TOOLS, &PROMPTS, &RESOURCES, &TEMPLATES];

impl List {
    pub fn request(&self) -> Request {
        Request::new(self.method, Object::new())
    }

    pub fn is_declared(&self, description: &Description) -> bool {
        description.capabilities.get(self.capability).is_some()
    }
}

/// Every page of `request`. Some servers have tools and do not say so, which is why all are asked.
pub fn all_tools(
    server: &dyn Server,
    description: &Description,
    request: Request,
    context: &Context,
) -> Result<page::Whole, Error> {
    match page::whole(server, request, TOOLS.key, context) {
        Err(error) if !TOOLS.is_declared(description) && error.code != Error::UNAVAILABLE => {
            Ok(page::Whole::default())
        }
        listed => listed,
    }
}
