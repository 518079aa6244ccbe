"""Sign-in against the Python SDK's authorization server, and SigV4 against botocore."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import network
from harness.sandbox import Sandbox
from harness.stdio import HANDSHAKE, Client

HERE = Path(__file__).parent
BROWSER = {"BROWSER": f"python {HERE / 'conformance_client.py'} --browse"}
KEYS = Credentials("KEY", "secret/+", "session+token==")


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "/mcp"), ("sse", "/sse")])
def test_login_refresh_and_logout(sandbox: Sandbox, transport: str, path: str) -> None:
    port = network.free_port()
    server = sandbox.serve("python", HERE / "protected_server.py", port, transport, path, port=port)
    url = server.url + path
    assert sandbox.run("wmcp", "login", url, env=BROWSER).stdout == f"Signed in to {url}.\n"

    agent = Client(sandbox.start("wmcp", "serve", url, env={"BROWSER": "false"}))
    assert len({agent.call("expire", {}) for _ in range(3)}) == 3

    assert sandbox.run("wmcp", "logout", url).stderr == ""
    assert "revoked a RefreshToken" in server.log.read_text()


class SignedOnly(BaseHTTPRequestHandler):
    """Answers a request only if botocore would have signed it alike."""

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        _, _, signed, signature = self.headers["Authorization"].replace(",", "").split()
        names = signed.removeprefix("SignedHeaders=").split(";")
        url = f"http://{self.headers['Host']}{self.path}"
        request = AWSRequest("POST", url, {name: self.headers[name] for name in names}, body)
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        signer = SigV4Auth(KEYS, "bedrock-agentcore", "us-west-2")
        text = signer.string_to_sign(request, signer.canonical_request(request))
        is_good = signature == f"Signature={signer.signature(text, request)}"

        result = {"protocolVersion": HANDSHAKE, "capabilities": {"tools": {}}}
        result["content"] = [{"type": "text", "text": " ".join(names)}]
        reply = {"jsonrpc": "2.0", "id": json.loads(body).get("id"), "result": result}
        self.send_response(200 if is_good else 403)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


def test_botocore_agrees_with_the_signatures(sandbox: Sandbox) -> None:
    with ThreadingHTTPServer(("127.0.0.1", 0), SignedOnly) as server:
        threading.Thread(target=server.serve_forever).start()
        path = "/runtimes/arn%3Aaws%3Aruntime%2Fmine/invocations?qualifier=DEFAULT&a=b%20c"
        sandbox.write(
            ".config/twmcp/config.toml",
            f'[servers.aws]\nurl = "http://127.0.0.1:{server.server_port}{path}"\n'
            'headers = { X-Amz-Meta = "1" }\nauth = { aws = { service = "bedrock-agentcore" } }',
        )
        env = {
            "AWS_ACCESS_KEY_ID": KEYS.access_key,
            "AWS_SECRET_ACCESS_KEY": KEYS.secret_key,
            "AWS_SESSION_TOKEN": KEYS.token,
            "AWS_REGION": "us-west-2",
        }
        try:
            agent = Client(sandbox.start("wmcp", "serve", "aws", env=env))
            signed = agent.call("any", {"text": "ü"})
        finally:
            server.shutdown()
    assert signed == "content-type host x-amz-date x-amz-meta x-amz-security-token"
