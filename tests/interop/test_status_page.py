"""The gateway's status page, in Chromium."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

import pytest
from playwright.sync_api import Locator, Page, expect, sync_playwright

from harness.sandbox import Sandbox, Service, stop

pytestmark = pytest.mark.needs("chromium")
expect.set_options(timeout=20_000)

CONFIG_PATH = ".config/twmcp/config.toml"
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
CONFIG = """
[servers.trouble]
command = "troublemaker"
[servers.missing]
command = "no-such-command"
[servers."<b>bold"]
command = "sh"
args = ["-c", "echo '<img src=x onerror=alert(1)>' >&2; exit 1"]
"""


@dataclass
class Scene:
    sandbox: Sandbox
    gateway: Service
    page: Page

    def link(self) -> str:
        opened = self.sandbox.run("wmcp-http", "open", "--print", "--port", self.gateway.port)
        return opened.stdout.strip()

    def token(self) -> str:
        return self.sandbox.run("wmcp-http", "token").stdout.strip()

    def wmcp(self, *arguments: str) -> None:
        self.sandbox.run("wmcp", *arguments, "--gateway", self.gateway.url, check=False)

    def row(self, name: str) -> Locator:
        return self.page.locator(".server", has=self.page.locator(f".name:text-is('{name}')"))

    def opened(self, name: str) -> Locator:
        self.row(name).locator("summary").click()
        return self.row(name)


@pytest.fixture
def scene(sandbox: Sandbox) -> Iterator[Scene]:
    """Every test also shows that the page raises nothing and asks nobody else for anything."""
    sandbox.write(CONFIG_PATH, CONFIG)
    gateway = sandbox.wmcp_http("-v")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), env={**sandbox.env}
        )
        page = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
        faults: list[str] = []
        urls: list[str] = []
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda line: faults.extend([line.text] * ("Policy" in line.text)))
        page.on("request", lambda request: urls.append(request.url))
        scene = Scene(sandbox, gateway, page)
        yield scene
        browser.close()
    assert faults == []
    assert all(f":{gateway.port}/" in url for url in urls)
    assert scene.token() not in gateway.log.read_text() + "".join(urls)


def test_without_the_token_only_built_in_servers_show(scene: Scene) -> None:
    scene.page.goto(scene.gateway.url)
    expect(scene.page.locator(".name")).to_have_text(["example"])
    expect(scene.page.locator(".lock")).to_be_visible()
    expect(scene.opened("example").locator(".tool-name")).to_have_text(["echo", "ping"])

    scene.page.get_by_label("Token").fill("wrong")
    scene.page.get_by_role("button", name="Unlock").click()
    expect(scene.page.get_by_role("alert")).to_have_text("That token was refused.")

    scene.page.get_by_label("Token").fill(f" {scene.token()} ")
    scene.page.keyboard.press("Enter")
    expect(scene.row("trouble")).to_be_visible()
    expect(scene.page.locator(".lock")).to_be_hidden()


def test_a_link_opens_the_page_once_and_leaves_the_address_clean(scene: Scene) -> None:
    link = scene.link()
    scene.page.goto(link)
    expect(scene.row("trouble").locator(".state")).to_have_text("idle")
    assert "#" not in scene.page.url
    scene.page.reload()
    expect(scene.row("trouble")).to_be_visible()

    scene.page.evaluate("sessionStorage.clear()")
    scene.page.goto(link)
    expect(scene.page.get_by_role("alert")).to_contain_text("used already")
    expect(scene.page.locator(".name")).to_have_text(["example"])


def test_the_token_works_in_the_fragment(scene: Scene) -> None:
    scene.page.goto(f"{scene.gateway.url}/#token={scene.token()}")
    expect(scene.row("trouble")).to_be_visible()
    assert "#" not in scene.page.url


def test_a_gateway_for_the_network_shows_nothing_without_the_token(scene: Scene) -> None:
    stop(scene.gateway.process)
    port = scene.gateway.port
    scene.sandbox.serve("wmcp-http", "--host", "0.0.0.0", "--port", port, port=port)
    scene.page.goto(scene.gateway.url)
    expect(scene.page.locator(".lock")).to_be_visible()
    expect(scene.page.locator(".name")).to_have_count(0)
    assert scene.page.request.get(f"{scene.gateway.url}/metrics").status == 401

    scene.page.goto(scene.link())
    expect(scene.row("example")).to_be_visible()


def test_it_follows_calls_the_config_and_the_gateway_itself(scene: Scene) -> None:
    scene.page.goto(scene.link())
    trouble = scene.opened("trouble")
    expect(trouble.locator(".no-tools")).to_contain_text("once a client has listed")

    scene.wmcp("tools", "trouble")
    scene.wmcp("call", "trouble", "pid")
    scene.wmcp("call", "trouble", "error", '{"code": 1, "message": "out of paper"}')
    scene.wmcp("check", "missing")
    expect(trouble.locator(".state")).to_have_text("running")
    expect(trouble.locator(".calls")).to_have_text("2")
    expect(trouble.locator(".errors")).to_have_text("1")
    expect(trouble.locator(".median")).to_contain_text("ms")
    expect(trouble.locator(".error-message")).to_have_text("out of paper")
    expect(trouble.locator("li", has_text="pid")).to_contain_text("1 call")
    expect(scene.row("missing").locator(".fault")).to_contain_text("command not found")
    expect(scene.page).to_have_title("(1 failing) wmcp gateway")

    scene.sandbox.write(CONFIG_PATH, CONFIG.replace("missing", "other"))
    expect(scene.page.locator(".name")).to_have_text(["<b>bold", "example", "other", "trouble"])
    expect(trouble.locator(".detail")).to_be_visible()

    stop(scene.gateway.process)
    expect(scene.page.get_by_role("status")).to_contain_text("Offline")


def test_text_from_servers_stays_text(scene: Scene) -> None:
    failure = {"isError": True, "content": [{"type": "text", "text": MARKUP}]}
    scene.wmcp("call", "trouble", "result", json.dumps(failure))
    scene.wmcp("check", "<b>bold")
    scene.page.goto(scene.link())
    expect(scene.opened("trouble").locator(".error-message")).to_have_text(MARKUP)
    expect(scene.opened("<b>bold").locator(".fault")).to_contain_text("<img src=x")
    expect(scene.page.locator(".servers :is(img, script, b)")).to_have_count(0)


def test_the_copied_entries_reach_their_server(scene: Scene) -> None:
    scene.page.goto(scene.link())
    trouble = scene.opened("trouble")

    def copied(route: str) -> str:
        trouble.get_by_role("button", name=route).click()
        trouble.get_by_role("button", name="Copy").click()
        expect(trouble.get_by_role("button", name="Copied")).to_be_visible()
        return scene.page.evaluate("navigator.clipboard.readText()")

    stdio = json.loads(copied("stdio"))["mcpServers"]["trouble"]
    http = json.loads(copied("HTTP").replace("TOKEN", scene.token()))["mcpServers"]["trouble"]
    scene.sandbox.write(
        "copied.toml",
        f"""
        [servers.stdio]
        command = "{stdio["command"]}"
        args = {json.dumps(stdio["args"])}
        [servers.http]
        type = "{http["type"]}"
        url = "{http["url"]}"
        headers.Authorization = "{http["headers"]["Authorization"]}"
        """,
    )
    checked = scene.sandbox.run("wmcp", "check", "--config", "../copied.toml")
    assert "2 of 2 servers ok" in checked.stdout


@pytest.mark.parametrize("width", [320, 700, 1280])
def test_nothing_spills_out_of_the_window(scene: Scene, width: int) -> None:
    scene.sandbox.write(CONFIG_PATH, f'{CONFIG}[servers.{"w" * 120}]\ncommand = "{"x" * 200}"')
    scene.page.set_viewport_size({"width": width, "height": 800})
    scene.page.goto(scene.link())
    scene.opened("w" * 120)
    scene.wmcp("check", "w" * 120)
    expect(scene.row("w" * 120).locator(".state")).to_have_text("failed")
    right_edges = "all => all.map((element) => element.getBoundingClientRect().right)"
    assert max(scene.page.locator("body *").evaluate_all(right_edges)) <= width


def test_it_takes_the_systems_colour_scheme(scene: Scene) -> None:
    scene.page.goto(scene.gateway.url)
    scene.page.emulate_media(color_scheme="light")
    expect(scene.page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    scene.page.emulate_media(color_scheme="dark")
    expect(scene.page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")
