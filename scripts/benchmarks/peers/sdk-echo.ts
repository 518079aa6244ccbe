// An echo server on the official TypeScript SDK: on stdio, or on HTTP when given a port.

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

function echoServer(): McpServer {
  const server = new McpServer({ name: "sdk-echo", version: "1" });
  server.registerTool("echo", { inputSchema: { message: z.string() } }, ({ message }) => ({
    content: [{ type: "text", text: message }],
  }));
  return server;
}

// Imported here, so that the start on stdio does not pay for HTTP.
async function serveHttp(port: number): Promise<void> {
  const { createServer } = await import("node:http");
  const { json } = await import("node:stream/consumers");
  const { SSEServerTransport } = await import("@modelcontextprotocol/sdk/server/sse.js");
  const { StreamableHTTPServerTransport } = await import(
    "@modelcontextprotocol/sdk/server/streamableHttp.js"
  );
  const streams = new Map<string, InstanceType<typeof SSEServerTransport>>();

  createServer(async (request, response) => {
    const [path, session] = (request.url ?? "").split("?sessionId=");
    if (path === "/mcp/sse") {
      const transport = new SSEServerTransport("/mcp/message", response);
      streams.set(transport.sessionId, transport);
      response.on("close", () => streams.delete(transport.sessionId));
      await echoServer().connect(transport);
    } else if (path === "/mcp/message") {
      await streams.get(session)?.handlePostMessage(request, response, await json(request));
    } else {
      // Stateless, with plain JSON replies: the SDK then wants a server for each request.
      const server = echoServer();
      const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
      response.on("close", () => server.close());
      await server.connect(transport);
      await transport.handleRequest(request, response, await json(request));
    }
  }).listen(port, "127.0.0.1");
}

const port: string | undefined = process.argv[2];
await (port ? serveHttp(Number(port)) : echoServer().connect(new StdioServerTransport()));
