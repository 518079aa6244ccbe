//! Signing in to remote MCP servers, and keeping the tokens.
