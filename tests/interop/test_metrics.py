"""The gateway's /metrics, as the Prometheus project's own parser reads them."""

import json
from urllib.request import urlopen

import pytest

from harness.sandbox import Sandbox

PARSER = """
import json, sys
from prometheus_client.parser import text_string_to_metric_families as parse
print(json.dumps([[f.type, *s[:3]] for f in parse(sys.stdin.read()) for s in f.samples]))
"""


@pytest.mark.needs("prometheus-client")
def test_every_sample_has_its_type_and_its_labels_intact(sandbox: Sandbox) -> None:
    name = 'a "b", \\n}'
    sandbox.write(".config/twmcp/config.toml", f"[servers.'{name}']\ncommand = 'troublemaker'")
    gateway = sandbox.wmcp_http("--no-auth")
    sandbox.run("wmcp", "call", name, "pid", "--gateway", gateway.url)
    with urlopen(f"{gateway.url}/metrics") as response:
        text = response.read().decode()

    samples = json.loads(sandbox.run("python", "-c", PARSER, stdin=text).stdout)
    assert {kind for kind, *_ in samples} == {"counter", "gauge", "histogram"}
    assert ["counter", "wmcp_tool_calls_total", {"server": name, "tool": "pid"}, 1] in samples
    assert ["histogram", "wmcp_call_duration_seconds_count", {"server": name}, 1] in samples
