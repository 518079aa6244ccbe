//! MCP messages, framing, revisions and the `Server` seam.
