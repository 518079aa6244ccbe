"""The conformance suite's client scenarios, through `wmcp serve`."""

import re
from pathlib import Path

import pytest

from harness import tools
from harness.sandbox import Sandbox

pytestmark = pytest.mark.needs("conformance")
CLIENT = Path(__file__).with_name("conformance_client.py")


def required(revision: str) -> list[str]:
    package = tools.install("conformance") / "node_modules/@modelcontextprotocol/conformance"
    requirements = (package / f"requirements/{revision}.yaml").read_text()
    section = re.split(r"^\w", requirements.partition("\nclient:\n")[2], flags=re.MULTILINE)[0]
    return re.findall(r"^  - (\S+)", section, flags=re.MULTILINE)


def assert_all_pass(sandbox: Sandbox, revision: str, scenarios: list[str]) -> None:
    """One at a time, since some measure delays. A warning fails, and so does a skip."""
    failed = []
    for scenario in scenarios:
        choice = ["--scenario", scenario, "--spec-version", revision]
        command = ["conformance", "client", "--command", f"python {CLIENT}", *choice]
        run = sandbox.run(*command, check=False)
        if run.returncode or "OVERALL: PASSED" not in run.stderr:
            failed.append(scenario)
            print(f"--- {scenario}\n{run.stdout}{run.stderr}")
    assert failed == []


@pytest.mark.parametrize(("revision", "count"), [("2025-11-25", 18), ("2026-07-28", 32)])
def test_required_scenarios(sandbox: Sandbox, revision: str, count: int) -> None:
    scenarios = required(revision)
    assert len(scenarios) == count
    assert_all_pass(sandbox, revision, scenarios)


def test_servers_from_before_resource_metadata(sandbox: Sandbox) -> None:
    scenarios = ["metadata-backcompat", "endpoint-fallback"]
    assert_all_pass(sandbox, "2025-03-26", [f"auth/2025-03-26-oauth-{it}" for it in scenarios])
