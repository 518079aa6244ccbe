"""The built-in echo server on HTTP, beside the official Rust and TypeScript SDKs."""

import contextlib
import http.client
import resource
from collections.abc import Iterator

from benchmarks.core import Bench, Row, check
from benchmarks.load import SDK_ECHO, Endpoint, Load, compare, warm_up
from harness import network, tools
from harness.sandbox import Sandbox

NEEDS = ["bench-driver", "rmcp", "typescript"]
STREAMS = 1000

# The targets: our rate over rmcp's, our rate over the SDK's, rmcp's processor time over ours.
CASES: list[tuple[Load, float | None, float | None, float | None]] = [
    (Load(20), 2, 15, None),
    (Load(4000), 2, 7, None),
    (Load(64_000), 1, None, None),
    (Load(1_000_000), 1, None, None),
    (Load(10_000_000), None, None, None),
    (Load(20, 32), 1.7, 15, 2),
    (Load(4000, 32), 1.7, 7, 2),
    (Load(64_000, 32), 1, None, None),
    (Load(1_000_000, 32), 1, None, None),
]


def run(bench: Bench) -> Iterator[Row]:
    with bench.sandbox() as sandbox:
        ours, rmcp, sdk = endpoints = start(sandbox)
        idle, rmcp_idle, sdk_idle = (endpoint.memory() for endpoint in endpoints)
        yield Row("Idle memory", "MB", idle, rmcp.name, rmcp_idle, 2)
        yield Row("Idle memory", "MB", idle, sdk.name, sdk_idle)
        heap, rmcp_heap = ours.memory("RssAnon"), rmcp.memory("RssAnon")
        yield Row("Idle memory, without mapped code", "MB", heap, rmcp.name, rmcp_heap)

        bare = start_peer(sandbox, "bare tiny_http", "bench-bare")
        warm_up(bench, sandbox, *endpoints)
        for load, over_rmcp, over_sdk, processor in CASES:
            # Only in small calls is the HTTP library most of the cost.
            floors = [bare] if load.size in (20, 4000) else []
            us, rust, node, *least = compare(bench, sandbox, load, *endpoints, *floors)
            yield Row(str(load), "calls/s", us.rate, rmcp.name, rust.rate, over_rmcp)
            yield Row(str(load), "calls/s", us.rate, sdk.name, node.rate, over_sdk)
            for floor in least:
                yield Row(str(load), "calls/s", us.rate, bare.name, floor.rate)
            if processor:
                case = f"{load}: processor time"
                yield Row(case, "µs", us.microseconds, rmcp.name, rust.microseconds, processor)
                yield Row(case, "µs", us.microseconds, bare.name, least[0].microseconds)

        for connections in (1, 32):
            for load, peer in (
                (Load(20, connections, "stateless"), rmcp),
                (Load(20, connections, "legacy SSE"), sdk),
            ):
                us, them = compare(bench, sandbox, load, ours, peer)
                yield Row(str(load), "calls/s", us.rate, peer.name, them.rate)
    yield from open_streams(bench)


def open_streams(bench: Bench) -> Iterator[Row]:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with bench.sandbox() as sandbox, contextlib.ExitStack() as streams:
        ours, _, sdk = start(sandbox)
        for endpoint in (ours, sdk) * STREAMS:
            connection = http.client.HTTPConnection("127.0.0.1", endpoint.service.port, timeout=30)
            streams.callback(connection.close)
            connection.request(
                "GET", f"{endpoint.path}/sse", headers={"Accept": "text/event-stream"}
            )
            response = streams.enter_context(connection.getresponse())
            check(b"endpoint" in response.readline(), f"the first event of {endpoint.name}")
        yield Row(f"Memory, {STREAMS:,} open streams", "MB", ours.memory(), sdk.name, sdk.memory())
        warm_up(bench, sandbox, ours, sdk)
        us, them = compare(bench, sandbox, Load(20), ours, sdk)
        yield Row(f"{Load(20)}, {STREAMS:,} open streams", "calls/s", us.rate, sdk.name, them.rate)


def start(sandbox: Sandbox) -> list[Endpoint]:
    return [
        Endpoint("wmcp-http", sandbox.wmcp_http(), "/example"),
        start_peer(sandbox, "rmcp", "rmcp-echo"),
        start_peer(sandbox, "TypeScript SDK", "node", str(tools.javascript(SDK_ECHO))),
    ]


def start_peer(sandbox: Sandbox, name: str, *command: str) -> Endpoint:
    port = network.free_port()
    return Endpoint(name, sandbox.serve(*command, port, port=port), "/mcp")
