"""An MCP server that writes down what reached it. Over HTTP it is also a model that says "ok".

witness.py stdio LOG ARGUMENT
witness.py http LOG PORT
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

MODE, LOG, OPERAND = sys.argv[1:]


def note(**seen: object) -> None:
    with Path(LOG).open("a") as log:
        log.write(json.dumps(seen) + "\n")


def answer(request: dict[str, Any]) -> bytes:
    results = {
        "initialize": {
            "protocolVersion": (request.get("params") or {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "witness", "version": "1"},
        },
        "tools/list": {
            "tools": [{"name": "wave", "description": "Waves", "inputSchema": {"type": "object"}}]
        },
        "ping": {},
    }
    outcome: dict[str, object] = {"error": {"code": -32601, "message": "Method not found"}}
    if request["method"] in results:
        outcome = {"result": results[request["method"]]}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}).encode()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/chat/completions"):
            note(offered=[tool["function"]["name"] for tool in request.get("tools", [])])
            choice = {"index": 0, "delta": {"role": "assistant", "content": "ok"}}
            chunk = json.dumps({"id": "1", "choices": [{**choice, "finish_reason": "stop"}]})
            self.reply(200, f"data: {chunk}\n\ndata: [DONE]\n\n".encode(), "text/event-stream")
        elif "id" in request:
            note(header=self.headers["X-Secret"])
            self.reply(200, answer(request))
        else:
            self.reply(202)

    def do_GET(self) -> None:
        self.reply(405 if self.path == "/mcp" else 404)

    def reply(self, status: int, body: bytes = b"", kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if MODE == "http":
    ThreadingHTTPServer(("127.0.0.1", int(OPERAND)), Handler).serve_forever()
for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        note(env=os.environ.get("WITNESSED"), argument=OPERAND)
        print(answer(message).decode(), flush=True)
