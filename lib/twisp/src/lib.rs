//! Twisp's token exchange, tool routing, GraphQL and the Codex launch.
