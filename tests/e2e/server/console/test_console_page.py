"""The console as a whole: the Server view, small screens, faults, keys and origins."""

import base64
import re

from playwright.sync_api import expect

from tests.e2e.server.console.driver import NETWORK_FAULT, PHONE, VIEWS, VISION, VOICE
from tests.e2e.server.harness import MODEL, Server
from tests.e2e.server.language import CHAT
from tests.support.file_server import FileServer


def go_to(console, name):
    console.page.get_by_role("link", name=name).click()
    expect(console.find("h1")).to_have_text(name)


def figure(console, title):
    return console.page.get_by_role("figure", name=title)


def test_the_server_view_lists_the_models_and_charts_their_work(console):
    console.open("server")
    for name, kind in [(MODEL, "speech"), (CHAT, "language"), (VOICE, "voice")]:
        row = console.find("tr").filter(has=console.page.get_by_role("rowheader", name=name))
        expect(row.locator(".kind")).to_have_text(kind)
    expect(console.find("tr").filter(has_text=VISION)).to_contain_text("image")
    expect(console.find("#totals dd").first).to_have_text("0 of 1,000")
    requests = console.find("tr").filter(has_text=MODEL).locator(".number").first
    before = int(requests.text_content())

    go_to(console, "Chat")
    console.choose_model(CHAT)
    console.set(max_tokens=2)
    console.say("Hello")
    go_to(console, "Transcribe")
    console.button("Record").click()
    go_to(console, "Server")
    expect(figure(console, "Streams").locator("li")).to_have_text(["1 live", "1 open"])
    for title in ("Lag behind real time", "Time to first token"):
        expect(figure(console, title)).to_contain_text(re.compile(r"\d m?s median"))
    expect(figure(console, "Audio").locator("path")).to_have_attribute("d", re.compile("L"))
    expect(requests).to_have_text(str(before + 1))


def test_figures_follow_from_two_readings_of_the_metrics(console):
    def text(*counts):
        bounds = zip(("0.1", "0.2", "+Inf"), counts, strict=True)
        lines = [f'wait_bucket{{model="a\\"}}\\n",le="{le}"}} {count}' for le, count in bounds]
        return "\n".join(["# TYPE wait histogram", *lines, f"wait_count {counts[-1]}"])

    script = """async ([before, now]) => {
        const {Interval, Reading} = await import("./console/metrics.js");
        const between = (a, b) => new Interval(new Reading(a, 1), new Reading(b, 3));
        const [rise, restart] = [between(before, now), between(now, before)];
        return [...[0.25, 0.5, 0.99].map((share) => rise.quantile("wait", share)),
            rise.rate("wait_count"), rise.now.sum("wait_bucket", 'a"}\\n'),
            restart.rate("wait_count"), restart.quantile("wait", 0.5)].map((x) => x.toFixed(2));
    }"""
    figures = console.open().page.evaluate(script, [text(5, 5, 5), text(7, 11, 13)])
    assert figures == ["0.10", "0.15", "0.20", "4.00", "31.00", "NaN", "NaN"]


def test_every_view_fits_a_phone_and_is_reached_by_keyboard(new_console, sample):
    console = new_console(**PHONE, color_scheme="dark", reduced_motion="reduce").open()
    console.transcribe(sample.path)
    unnamed = """() => [...document.querySelectorAll("button, input, select, textarea, a")]
        .filter((control) => control.checkVisibility() && !control.innerText.trim()
            && !control.ariaLabel && !control.labels?.length).map((control) => control.outerHTML)"""
    console.page.get_by_role("link").first.focus()
    for view in VIEWS:
        console.page.keyboard.press("Enter")
        expect(console.find("h1")).to_have_text(view.title())
        expect(console.page.locator("[aria-current=page]")).to_be_focused()
        if view == "chat":
            console.set(max_tokens=1)
            console.say("x" * 200)
            assert console.page.evaluate("document.getAnimations().length") == 0
            console.page.get_by_role("link", name="Chat").focus()
        console.assert_fits_the_width()
        assert console.page.evaluate(unnamed) == []
        console.page.keyboard.press("Tab")


def test_a_refused_microphone_is_explained(new_console):
    console = new_console(permissions=[])
    for view, start in [("transcribe", "Record"), ("talk", "Start")]:
        console.open(view).button(start).click()
        expect(console.alert).to_contain_text("microphone was refused")
        expect(console.button(start)).to_be_enabled()


def test_it_works_under_a_proxys_path_and_explains_an_insecure_page(
    new_console, console_server, sample
):
    prefix = "http://proxy.test/some/path/"
    console = new_console(url=prefix)

    def forward(route):
        path = route.request.url.removeprefix(prefix)
        origin = f"http://{console_server.http_address}"
        headers = route.request.headers | {"origin": origin}
        route.fulfill(response=route.fetch(url=f"{origin}/{path}", headers=headers))

    def refuse(socket):
        socket.on_message(lambda _: socket.send(f'{{"error": "reached {socket.url}"}}'))

    console.page.route(f"{prefix}**", forward)
    console.page.route_web_socket("**", refuse)
    console.open().button("Record").click()
    expect(console.alert).to_contain_text("only to secure pages")
    console.choose_file("Choose a file", sample.path)
    expect(console.alert).to_contain_text("ws://proxy.test/some/path/parley/file")
    console.page.unroute_all(behavior="ignoreErrors")
    console.expect_fault(NETWORK_FAULT)


def test_a_tls_server_that_lacks_models_is_full_and_then_is_gone(
    new_console, parley, model_dir, keys, sample
):
    flags = ["--model", f"<b>{MODEL}={model_dir}", "--max-streams", 1, "--exit-timeout-secs", 0]
    flags += ["--tls-cert", keys / "server.pem", "--tls-key", keys / "server.key"]
    with Server(parley, *flags) as server:
        url = f"https://{server.http_address}/"
        first, second = (new_console(url=url, ignore_https_errors=True).open() for _ in range(2))
        for view, flag in [("Chat", "--model"), ("Talk", "--voice")]:
            go_to(second, view)
            expect(second.find(".absent:visible code")).to_contain_text(f"parley serve {flag}")
            expect(second.find("button:visible")).to_have_count(0)
        go_to(second, "Server")
        expect(second.find("tbody th")).to_have_text(f"<b>{MODEL}")
        go_to(second, "Transcribe")
        expect(second.find(".model option")).to_have_text(f"<b>{MODEL}")

        first.button("Record").click()
        expect(first.words.first).to_be_visible()
        second.choose_file("Choose a file", sample.path)
        expect(second.alert).to_contain_text("too busy")
        for console in (first, second):
            console.expect_fault(f"{NETWORK_FAULT}|status of 503")
    expect(first.alert).to_contain_text("server")
    expect(first.button("Record")).to_be_visible()
    expect(first.find("meter")).to_be_hidden()
    expect(first.page.locator("#outage")).to_contain_text("cannot be reached")


def test_it_shows_that_it_is_loading_and_recovers_from_an_outage(console):
    console.expect_fault(NETWORK_FAULT)
    held = []
    console.page.route("**/v1/models", lambda route: held.append(route), times=1)
    with console.page.expect_request("**/v1/models"):
        console.open()
    expect(console.find(".loading")).to_be_visible()
    assert len(held) == 1
    held[0].abort()
    expect(console.page.locator("#connection")).to_have_text("Offline")
    expect(console.button("Record")).to_be_enabled()
    expect(console.page.locator("#outage")).to_be_empty()


def test_an_error_goes_when_the_server_is_back_and_another_model_is_announced(console):
    console.expect_fault(NETWORK_FAULT)
    page = console.page
    console.open("chat").choose_model(VISION)
    page.route("**/v1/**", lambda route: route.abort())
    console.say("Hello")
    expect(console.alert).to_contain_text("cannot be reached")
    expect(page.locator("#connection")).to_have_text("Offline")

    def without_it(route):
        models = route.fetch().json()["data"]
        route.fulfill(json={"data": [model for model in models if model["id"] != VISION]})

    page.route("**/v1/models", without_it)
    expect(console.alert).to_be_empty()
    note = console.find(".model-note")
    expect(note).to_have_text(f"{VISION} is no longer served, so {CHAT} is used.")
    page.unroute_all(behavior="ignoreErrors")
    expect(console.find(".model select")).to_have_value(VISION)
    expect(note).to_be_empty()


def test_a_key_is_asked_for_kept_and_sent(console, sample):
    key = "s3cret>>>???~"
    console.expect_fault("status of 401")
    page = console.page

    def guard(route):
        if route.request.headers.get("authorization") == f"Bearer {key}":
            route.continue_()
        else:
            route.fulfill(status=401, json={"error": "no such key"})

    def give(text):
        expect(page.get_by_role("textbox", name="API key")).to_be_focused()
        page.keyboard.type(text)
        page.keyboard.press("Enter")

    page.route(re.compile("/(v1/.*|metrics)$"), guard)
    console.open().button("Cancel").click()
    expect(page.locator("#outage")).to_contain_text("needs an API key")
    console.button("API key").click()
    give("wrong")
    expect(page.get_by_role("dialog")).to_contain_text("refused that key")
    give(key)
    expect(console.button("Record")).to_be_enabled()

    page.add_init_script("""window.WebSocket = class extends WebSocket {
        constructor(url, offered) { super(url, offered); window.offered = offered; }
    };""")
    page.reload()
    console.transcribe(sample.path)
    encoded = base64.urlsafe_b64encode(key.encode()).decode().rstrip("=")
    assert page.evaluate("offered") == ["parley", f"parley-key.{encoded}"]
    assert key not in page.evaluate("JSON.stringify(localStorage)")


def test_another_origin_can_use_the_server_only_if_it_is_allowed(browser, serve, console_server):
    attempts = """async (address) => {
        const read = (init) => fetch(`http://${address}/v1/models`, init)
            .then((response) => response.ok, () => false);
        const socket = new WebSocket(`ws://${address}/parley/stream`);
        const opened = new Promise((resolve) => {
            socket.onopen = () => resolve(true);
            socket.onerror = () => resolve(false);
        });
        return [await read(), await read({headers: {Authorization: "Bearer x"}}), await opened];
    }"""
    with (
        FileServer() as friend,
        FileServer() as stranger,
        serve("--allow-origin", friend.url, "--exit-timeout-secs", 0) as server,
        browser.new_context() as context,
    ):
        page = context.new_page()
        for site, target in [(friend, console_server), (stranger, server), (friend, server)]:
            site.files["/"] = b"<!doctype html><title>Another site</title>"
            page.goto(site.url)
            allowed = (site, target) == (friend, server)
            assert page.evaluate(attempts, target.http_address) == [allowed] * 3
