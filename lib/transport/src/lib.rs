//! Serves any `Server` on stdio, Streamable HTTP and legacy SSE.
