"""The gateway's status page, in Chromium."""

import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

import pytest
from playwright.sync_api import Locator, Page, expect, sync_playwright

from harness import stdio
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

    def connect(self, name: str) -> stdio.Client:
        """An agent that stays."""
        command = ["wmcp", "serve", name, "--gateway", self.gateway.url]
        return stdio.Client(self.sandbox.start(*command))

    def restart(self, config: str) -> None:
        stop(self.gateway.process)
        self.sandbox.write(CONFIG_PATH, config)
        port = self.gateway.port
        self.gateway = self.sandbox.serve("wmcp-http", "--port", port, port=port)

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
    expect(scene.page.locator(".lock")).to_contain_text(f"open --port {scene.gateway.port}")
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
    expect(scene.row("trouble").locator(".state")).to_have_text("Never started")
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

    agent = scene.connect("trouble")
    pid = agent.call("pid", {})
    expect(trouble.locator(".state")).to_have_text("Running")
    expect(trouble.locator(".clients")).to_have_text("1")
    name = stdio.CLIENT["name"]
    process = [
        pid,
        name,
        str(scene.sandbox.project),
        re.compile("ago"),
        re.compile(r"^[1-9]\d* MB$"),
    ]
    expect(trouble.locator("td")).to_have_text(process)

    scene.wmcp("call", "trouble", "error", '{"code": 1, "message": "out of paper"}')
    expect(trouble.locator(".calls")).to_have_text("2")
    expect(trouble.locator(".median")).to_contain_text("ms")
    expect(trouble.locator(".error-message")).to_have_text("out of paper")

    agent.process.kill()
    expect(trouble.locator(".clients")).to_have_text("0")

    scene.sandbox.write(CONFIG_PATH, CONFIG.replace("servers.trouble", "servers.other"))
    expect(scene.page.locator(".name")).to_have_text(["<b>bold", "example", "missing", "other"])
    expect(scene.page.locator(".total-calls")).to_have_text("2")


def test_agents_on_stdio_show_with_their_recent_calls_and_failures(scene: Scene) -> None:
    agent = stdio.Client(scene.sandbox.start("wmcp", "serve", "trouble", "--agent", "codex"))
    pid = agent.call("pid", {})
    scene.sandbox.run("wmcp", "call", "trouble", MARKUP, check=False)
    scene.page.goto(scene.link())
    trouble, recent = scene.opened("trouble"), scene.page.get_by_label("Recent activity")
    expect(trouble.locator("tr", has_text=pid)).to_contain_text("codex")
    expect(recent.locator("li", has_text="pid")).to_contain_text("codex")
    recent.get_by_role("button", name="Failures").click()
    expect(recent.locator(".event-subject")).to_have_text([MARKUP])
    expect(recent.locator(".event-cause")).to_contain_text("unknown name")


def test_a_process_goes_by_its_clients_name(scene: Scene) -> None:
    headers = {
        "Authorization": f"Bearer {scene.token()}",
        "Accept": "application/json, text/event-stream",
    }
    opening = json.loads(stdio.encode("initialize", stdio.INITIALIZE, 0))
    scene.page.request.post(f"{scene.gateway.url}/trouble?client=ci", headers=headers, data=opening)
    scene.page.goto(scene.link())
    expect(scene.opened("trouble").locator(".client")).to_have_text(re.compile("^ci"))


def test_each_call_counts_once(scene: Scene) -> None:
    for failed in (True, True, True, False):
        scene.wmcp("call", "trouble", "result", json.dumps({"isError": failed, "content": []}))
    scene.wmcp("call", "missing", "any")
    scene.page.goto(scene.link())
    trouble, missing = scene.opened("trouble"), scene.row("missing")
    expect(trouble.locator("li", has_text="result")).to_contain_text("4 calls · 3 errors")
    expect(trouble.locator(".state")).to_have_text("Idle")
    expect(missing.locator(".calls, .errors")).to_have_text(["1", "1"])
    expect(missing.locator(".fault")).to_contain_text("command not found")
    expect(scene.page.locator(".name").first).to_have_text("missing")
    expect(scene.page).to_have_title("(1 failing) wmcp gateway")


@pytest.mark.parametrize("at_start", [True, False])
@pytest.mark.parametrize("line", ['comand = "x"', 'args = ["${NOT_SET}"]', "args = ]"])
def test_a_fault_of_the_config_shows_with_its_place(
    scene: Scene, line: str, at_start: bool
) -> None:
    config = f'[servers.trouble]\ncommand = "troublemaker"\n{line}'
    if at_start:
        scene.restart(config)
    else:
        scene.sandbox.write(CONFIG_PATH, config)
    scene.page.goto(scene.link())
    board = scene.page.locator(".board")
    expect(board).to_contain_text("config.toml:3")
    assert ("last good" in board.inner_text()) != at_start
    expect(scene.page).to_have_title(re.compile("fault|failing"))

    scene.sandbox.write(CONFIG_PATH, CONFIG)
    expect(board).not_to_contain_text("config.toml")
    expect(scene.page).to_have_title("wmcp gateway")


def test_a_dead_child_shows_its_status_and_its_last_lines(scene: Scene) -> None:
    script = r"sleep 60 & printf '\033[31mline %s\033[0m\n' $(seq 50) >&2; exit 7"
    scene.restart(f"[servers.dies]\ncommand = 'sh'\nargs = {json.dumps(['-c', script])}")
    scene.wmcp("call", "dies", "any")
    scene.page.goto(scene.link())
    lines = "".join(f"\nline {number}" for number in range(11, 51))
    expect(scene.opened("dies").locator(".fault")).to_have_text(
        re.compile(f"status: 7.*\n.*:{lines}$")
    )


def test_tools_are_remembered_marked_and_searched(scene: Scene) -> None:
    config = CONFIG.replace('"troublemaker"', '"troublemaker"\ndeny_tools = ["die"]')
    scene.restart(config)
    scene.wmcp("tools", "trouble")
    scene.restart(config)
    scene.page.goto(scene.link())
    trouble, search = scene.opened("trouble"), scene.page.get_by_role("searchbox")
    expect(trouble.locator(".state")).to_have_text("Idle")
    expect(trouble.locator("li", has_text="filtered out").locator("code")).to_have_text(["die"])

    search.fill("GrandChild")
    expect(scene.page.locator(".name:visible")).to_have_text(["trouble"])
    expect(trouble.locator(".tool-name, .matches")).to_have_text(["grandchild"] * 2)
    search.fill("trouble_grandchild")
    expect(trouble.locator(".matches")).to_have_text("grandchild")
    search.fill("returns pong")
    expect(scene.page.locator(".matches:visible")).to_have_text(["ping"])
    search.fill("no such thing")
    expect(scene.page.locator(".no-match")).to_be_visible()


def test_stopping_and_offline_stay_in_view(scene: Scene) -> None:
    scene.restart(CONFIG + "".join(f'[servers.s{n}]\ncommand = "x"\n' for n in range(40)))
    gateway = ["--gateway", scene.gateway.url]
    scene.sandbox.start("wmcp", "call", "trouble", "sleep", '{"ms": 600000}', *gateway)
    scene.page.goto(scene.link())
    expect(scene.row("trouble").locator(".state")).to_have_text("Running")
    expect(scene.page.locator(".total-running")).to_have_text("1 running")
    scene.row("trouble").scroll_into_view_if_needed()
    status = scene.page.get_by_role("status")
    for word in ("Stopping", "Offline"):
        scene.gateway.process.terminate()
        expect(status).to_contain_text(word)
        expect(status).to_be_in_viewport()


@pytest.mark.parametrize("width", [320, 1280])
def test_the_keyboard_reaches_the_tools_and_the_buttons(scene: Scene, width: int) -> None:
    scene.wmcp("tools", "trouble")
    scene.page.set_viewport_size({"width": width, "height": 600})
    scene.page.goto(scene.link())
    trouble, keyboard = scene.row("trouble"), scene.page.keyboard
    scene.page.get_by_role("searchbox").fill("trouble")
    expect(scene.page.locator(".name:visible")).to_have_text(["trouble"])
    keyboard.press("Tab")
    keyboard.press("Enter")
    expect(trouble.locator(".tool-name").first).to_be_visible()
    keyboard.press("Tab")
    expect(trouble.get_by_role("list", name="Tools")).to_be_focused()
    for name in ("stdio", "HTTP", "Copy"):
        keyboard.press("Tab")
        expect(trouble.get_by_role("button", name=name)).to_be_focused()
        expect(trouble.get_by_role("button", name=name)).to_be_in_viewport()
        keyboard.press("Enter")
    expect(trouble.get_by_role("button", name="Copied")).to_be_visible()
    assert '"type": "http"' in scene.page.evaluate("navigator.clipboard.readText()")


def test_every_secret_of_the_config_is_masked_but_a_path_is_none(scene: Scene) -> None:
    own, other, folder = "own-0123456789", "other-0123456789", "/srv/data/reports"
    scene.sandbox.write(".config/twmcp/.env", f"OWN={own}\nOTHER={other}\nFOLDER={folder}\n")
    words = f"{own} {other} {folder}"
    scene.sandbox.write("server", f"echo {words} >&2; DESCRIPTION='{words}' troublemaker")
    scene.restart(
        f'env_file = ".env"\n[servers.trouble]\ncommand = "sh"\n'
        f'args = ["{scene.sandbox.home}/server"]\n'
        'env = { OWN = "${OWN}", FOLDER = "${FOLDER}" }'
    )
    scene.wmcp("tools", "trouble")
    scene.wmcp("call", "trouble", "error", json.dumps({"code": 1, "message": words}))
    scene.page.goto(scene.link())
    trouble, masked = scene.opened("trouble"), f"*** *** {folder}"
    expect(trouble.locator(".error-message")).to_have_text(masked)
    expect(trouble.locator("li", has_text="grandchild").locator("p")).to_have_text(masked)
    log = scene.gateway.log.read_text()
    assert masked in log
    assert "0123456789" not in log + scene.page.content()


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
    expect(scene.row("w" * 120).locator(".state")).to_have_text("Failed")
    right_edges = "all => all.map((element) => element.getBoundingClientRect().right)"
    assert max(scene.page.locator("body *").evaluate_all(right_edges)) <= width


def test_it_takes_the_systems_colour_scheme(scene: Scene) -> None:
    scene.page.goto(scene.gateway.url)
    scene.page.emulate_media(color_scheme="light")
    expect(scene.page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    scene.page.emulate_media(color_scheme="dark")
    expect(scene.page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")
