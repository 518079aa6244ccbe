"""`wmcp-http` beside two other gateways, all fronting the same fast child."""

import contextlib
import json
from collections.abc import Iterator

from benchmarks.core import Bench, Row
from benchmarks.load import Endpoint, Load, compare, warm_up
from harness import network, stdio
from harness.sandbox import Sandbox

NEEDS = ["bench-driver", "mcp-proxy", "supergateway"]
CHILD = ["bench-child", "handshake", "1000"]
# A call that waits holds a thread and nothing else, so the ratio is 1 but for noise.
UNDELAYED = 0.8

# The targets: our rate over mcp-proxy's, and over supergateway's.
CASES: list[tuple[Load, float | None, float | None]] = [
    (Load(20), 2, 10),
    (Load(20, 32), 2, 10),
    (Load(4000), 2, 10),
    (Load(4000, 32), 2, 10),
    (Load(1_000_000), None, None),
    (Load(10_000_000), None, None),
    (Load(None), None, None),
]


def run(bench: Bench) -> Iterator[Row]:
    with bench.sandbox() as sandbox:
        ours, modern = start_ours(sandbox, "handshake", "stateless")
        peers = [start_mcp_proxy(sandbox), start_supergateway(sandbox)]
        warm_up(bench, sandbox, ours, *peers)
        for load, *targets in CASES:
            us, *others = compare(bench, sandbox, load, ours, *peers)
            for peer, them, target in zip(peers, others, targets, strict=True):
                yield Row(str(load), "calls/s", us.rate, peer.name, them.rate, target)
            if load == Load(20):
                for peer, target in zip(peers, (4, None), strict=True):
                    yield Row(
                        "Memory in use", "MB", ours.memory(), peer.name, peer.memory(), target
                    )

        # The default build of mcp-proxy lacks the stateless revision.
        stateless = Load(20, 1, "stateless")
        us, them = compare(bench, sandbox, stateless, ours, peers[1])
        yield Row(str(stateless), "calls/s", us.rate, peers[1].name, them.rate)
        for load, other, same in (
            (Load(20), modern, ours),
            (stateless, ours, modern),
        ):
            across, within = compare(bench, sandbox, load, other, same)
            case = f"{load}, child of the other era"
            yield Row(case, "calls/s", across.rate, "of the same era", within.rate)

    with bench.sandbox() as sandbox:
        busy, free = start_ours(sandbox, "handshake", "handshake")
        wait = stdio.encode("tools/call", {"name": "wait", "arguments": {"message": ""}}, 1)
        with contextlib.closing(busy.post(wait, busy.session)):
            waiting, alone = compare(bench, sandbox, Load(20), busy, free)
        case = f"{Load(20)}, while another call waits"
        yield Row(case, "calls/s", waiting.rate, "none waiting", alone.rate, UNDELAYED)


def start_ours(sandbox: Sandbox, *eras: str) -> list[Endpoint]:
    """One gateway, with a child for each era."""
    names = [f"child{number}" for number in range(len(eras))]
    config = "".join(
        f'[servers.{name}]\ncommand = "{CHILD[0]}"\nargs = ["{era}", "{CHILD[2]}"]\n'
        for name, era in zip(names, eras, strict=True)
    )
    service = sandbox.wmcp_http("--config", sandbox.write("config.toml", config))
    headers = {"Authorization": f"Bearer {sandbox.run('wmcp-http', 'token').stdout.strip()}"}
    return [Endpoint(name, service, f"/{name}", headers) for name in names]


def start_mcp_proxy(sandbox: Sandbox) -> Endpoint:
    port = network.free_port()
    config = f"""
        proxy = {{ name = "proxy", listen = {{ host = "127.0.0.1", port = {port} }} }}
        observability = {{ log_level = "error" }}

        [[backends]]
        name = "child"
        transport = "stdio"
        command = "{CHILD[0]}"
        args = {json.dumps(CHILD[1:])}
    """
    service = sandbox.serve("mcp-proxy", "--config", sandbox.write("proxy.toml", config), port=port)
    return Endpoint("mcp-proxy", service, "/", tool_prefix="child/")


def start_supergateway(sandbox: Sandbox) -> Endpoint:
    port = network.free_port()
    flags = ["--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none"]
    command = ["supergateway", "--stdio", " ".join(CHILD), *flags, "--port", str(port)]
    return Endpoint("supergateway", sandbox.serve(*command, port=port), "/mcp")
