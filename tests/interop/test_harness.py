"""The other tests run real agents, and rely on these guarantees."""

from pathlib import Path

from harness.sandbox import Sandbox


def test_only_loopback_is_in_reach() -> None:
    _heading, *routes = Path("/proc/net/route").read_text().splitlines() or [""]
    assert routes == []


def test_commands_inherit_no_variable(sandbox: Sandbox) -> None:
    variables = dict(line.split("=", 1) for line in sandbox.run("env").stdout.splitlines())
    assert variables.keys() == {"HOME", "PATH", "AWS_EC2_METADATA_DISABLED"}
    assert variables["HOME"] == str(sandbox.home)
