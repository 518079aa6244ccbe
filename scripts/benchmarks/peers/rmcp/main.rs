//! An echo server on the official Rust SDK: on stdio, or on HTTP when given a port.

use std::sync::Arc;

use axum::serve::ListenerExt;
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, ServiceExt, schemars, tool, tool_handler, tool_router};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Arguments {
    message: String,
}

#[derive(Clone)]
struct Echo(Arc<ToolRouter<Echo>>);

#[tool_router]
impl Echo {
    #[tool(description = "Returns the message")]
    fn echo(&self, Parameters(arguments): Parameters<Arguments>) -> String {
        arguments.message
    }
}

#[tool_handler(router = self.0)]
impl ServerHandler for Echo {}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let echo = Echo(Arc::new(Echo::tool_router()));
    let Some(port) = std::env::args().nth(1) else {
        echo.serve(rmcp::transport::stdio()).await?.waiting().await?;
        return Ok(());
    };
    // Its fastest form: no sessions, plain JSON replies, no Nagle delay.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(64 << 20);
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(echo.clone()), sessions, config);
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port.parse()?)).await?;
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(axum::serve(listener, axum::Router::new().nest_service("/mcp", service)).await?)
}
