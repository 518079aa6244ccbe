"""The official conformance suite's server scenarios: on our library, and through the gateway."""

import re

import pytest

from harness import tools
from harness.sandbox import Sandbox

pytestmark = pytest.mark.needs("conformance")

HANDSHAKE = "2025-11-25"
STATELESS = "2026-07-28"
REQUIRED = {HANDSHAKE: 30, STATELESS: 37}

# docs/gateway.md gives the reasons.
BEYOND_A_HANDSHAKE_CHILD = {
    "input-required-result-basic-elicitation",
    "input-required-result-capability-check",
    "input-required-result-ignore-extra-params",
}


def failures(sandbox: Sandbox, url: str, revision: str) -> set[str]:
    """Runs the revision's required scenarios, and names those that did not pass."""
    package = tools.install("conformance") / "node_modules/@modelcontextprotocol/conformance"
    requirements = (package / f"requirements/{revision}.yaml").read_text()
    section = re.split(r"^\w+:$", requirements.split("\nserver:\n")[1], flags=re.MULTILINE)[0]
    required = set(re.findall(r"^ *- (\S+)$", section, re.MULTILINE))
    assert len(required) == REQUIRED[revision]

    command = ["conformance", "server", "--url", url, "--requirements", revision]
    report = sandbox.run(*command, check=False).stdout
    print(report)
    return required - set(re.findall(r"^✓ (\S+): \d+ passed, 0 failed", report, re.MULTILINE))


@pytest.mark.parametrize("revision", REQUIRED)
def test_fixture(sandbox: Sandbox, revision: str) -> None:
    fixture = sandbox.start("fixture", "http")
    assert fixture.stdout
    assert failures(sandbox, fixture.stdout.readline().decode().strip(), revision) == set()


@pytest.mark.parametrize("child", ["both", "handshake", "stateless"])
@pytest.mark.parametrize("revision", REQUIRED)
def test_through_the_gateway(sandbox: Sandbox, revision: str, child: str) -> None:
    server = f'[servers.fixture]\ncommand = "fixture"\nargs = ["{child}"]\n'
    gateway = sandbox.wmcp_http("--no-auth", "--config", sandbox.write("config.toml", server))
    expected = BEYOND_A_HANDSHAKE_CHILD if (child, revision) == ("handshake", STATELESS) else set()
    assert failures(sandbox, f"{gateway.url}/fixture", revision) == expected
