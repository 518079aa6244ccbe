// The official TypeScript clients under remote control; sdk_client.py is the other end.
// The argument is a Plan. Each line of stdin is a Step, and gets one line of stdout.

import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

interface Plan {
  client: "sdk-1" | "client-2" | "client-2-stateless";
  command?: string[];
  url?: string;
  headers: Record<string, string>;
}

/** A method of the SDK's client, such as `callTool`; or `hear`, to wait for a notification. */
interface Step {
  method: string;
  params?: unknown;
}

type Options = { onprogress: (progress: { progress: number }) => void };
type Remote = Record<string, (...values: unknown[]) => Promise<unknown>>;

const INFO = { name: "interop", version: "1" };
const capabilities = {
  sampling: {},
  elicitation: { form: {}, url: {} },
  roots: { listChanged: true },
};
const plan: Plan = JSON.parse(process.argv[2]);
const heard: { method: string }[] = [];
const asked: unknown[] = [];

function answering<Answer>(answer: Answer): (request: { params?: unknown }) => Answer {
  return ({ params }) => {
    asked.push(params);
    return answer;
  };
}

const sample = answering({
  role: "assistant",
  model: "none",
  content: { type: "text", text: "a sample" },
} as const);
const elicit = answering({
  action: "accept",
  content: { name: "Ada", username: "ada", email: "ada@example.com" },
} as const);
const listRoots = () => ({ roots: [{ uri: "file:///project", name: "project" }] });

async function hear(notification: { method: string }): Promise<void> {
  heard.push(notification);
}

function transportOf<Stdio, Http, Sse>(
  stdio: new (options: { command: string; args: string[]; env: Record<string, string> }) => Stdio,
  http: new (url: URL, options: { requestInit: RequestInit }) => Http,
  sse: new (url: URL, options: { requestInit: RequestInit }) => Sse,
): Stdio | Http | Sse {
  if (plan.url) {
    const options = { requestInit: { headers: plan.headers } };
    return new (plan.url.endsWith("/sse") ? sse : http)(new URL(plan.url), options);
  }
  const [command, ...args] = plan.command ?? [];
  return new stdio({ command, args, env: process.env as Record<string, string> });
}

async function connectFirst(): Promise<unknown> {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
  const { SSEClientTransport } = await import("@modelcontextprotocol/sdk/client/sse.js");
  const http = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const types = await import("@modelcontextprotocol/sdk/types.js");
  const client = new Client(INFO, { capabilities });
  client.setRequestHandler(types.CreateMessageRequestSchema, sample);
  client.setRequestHandler(types.ElicitRequestSchema, elicit);
  client.setRequestHandler(types.ListRootsRequestSchema, listRoots);
  client.fallbackNotificationHandler = hear;
  await client.connect(
    transportOf(StdioClientTransport, http.StreamableHTTPClientTransport, SSEClientTransport),
  );
  return client;
}

async function connectSecond(): Promise<unknown> {
  const sdk = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const mode = plan.client === "client-2" ? "legacy" : "auto";
  const client = new sdk.Client(INFO, { capabilities, versionNegotiation: { mode } });
  client.setRequestHandler("sampling/createMessage", sample);
  client.setRequestHandler("elicitation/create", elicit);
  client.setRequestHandler("roots/list", listRoots);
  client.fallbackNotificationHandler = hear;
  await client.connect(
    transportOf(StdioClientTransport, sdk.StreamableHTTPClientTransport, sdk.SSEClientTransport),
  );
  return client;
}

async function perform({ method, params }: Step, options: Options): Promise<unknown> {
  if (method === "hear") {
    for (const deadline = Date.now() + 30_000; Date.now() < deadline; await sleep(10)) {
      const index = heard.findIndex((notification) => notification.method === params);
      if (index >= 0) return heard.splice(index, 1)[0];
    }
    throw new Error(`never heard ${params}`);
  }
  if (method !== "callTool") return client[method](params ?? undefined);
  // The first SDK takes a result schema before the options.
  return client.callTool(params, ...(plan.client === "sdk-1" ? [undefined] : []), options);
}

const client = (await (plan.client === "sdk-1" ? connectFirst() : connectSecond())) as Remote;
for await (const line of createInterface(process.stdin)) {
  const progress: number[] = [];
  const outcome = await perform(JSON.parse(line), {
    onprogress: (update) => progress.push(update.progress),
  }).then(
    (result) => ({ result }),
    ({ code, message }) => ({ error: { code, message } }),
  );
  console.log(JSON.stringify({ ...outcome, progress, asked: asked.splice(0) }));
}
await client.close();
