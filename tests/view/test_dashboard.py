import http.client
import shutil
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families
from support import COMMAND, Watched, scenario, simulate

from gnsswatch import Event, EventKind, InputError
from gnsswatch.monitor.observer import Start
from gnsswatch.monitor.view import board
from gnsswatch.monitor.view.web import Dashboard

HOSTILE = "<img src=x onerror=alert(1)>"
PANELS = ("timeline", "cn0", "sky", "peaks", "spectrum", "waterfall", "position")
ONSET_S = 24


@pytest.fixture
def page():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=240_000)
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield browser.new_page(viewport={"width": 1400, "height": 900})
        browser.close()


@pytest.fixture
def dashboard():
    served = Dashboard("0")
    settings = {"baseband_rate_hz": 2.048e6}
    served.on_start(
        Start(source=HOSTILE, folder=Path(), start_s=0, duration_s=None, settings=settings, forecast="")
    )
    yield served
    served.close()


def get(url, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def metrics(url):
    families = text_string_to_metric_families(get(url, "/metrics")[1])
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_a_browser_sees_authentic_then_stale_then_spoofing(page, tmp_path):
    """The samples come through a pipe, so the test decides when each stage begins."""
    raw = simulate(scenario(ONSET_S + 8, attack={"start_s": ONSET_S, "advantage_db": 6, "delay_us": 9}))
    onset = ONSET_S * 2 * 2_048_000
    problems, hosts = [], set()
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    command = [*COMMAND, "monitor", "-", "--preset", "rtlsdr", "--format", "ci8", "--web", "0", "--no-report"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "--out", tmp_path / "run"], **pipes) as process:
        seen_authentic = threading.Event()

        def send_the_true_sky():
            for first in range(0, onset, onset // 100):
                process.stdin.write(raw[first : first + onset // 100].data)
                seen_authentic.wait(0.5)

        try:
            url = process.stdout.readline().split()[1].decode()
            page.goto(url)
            expect(page.locator("#state")).to_have_text("Undecided")
            (sender := threading.Thread(target=send_the_true_sky, daemon=True)).start()
            expect(page.locator("#state")).to_have_text("Authentic")
            seen_authentic.set()
            sender.join()
            expect(page.locator("#notice")).to_contain_text("Stale data")
            expect(page.locator("#state")).to_have_text("Undecided")
            process.stdin.write(raw[onset:].data)
            expect(page.locator("#state")).to_have_text("Spoofing")
            expect(page.locator("#evidence")).to_contain_text("second peak")
            expect(page.locator("#events .spoofing")).to_have_count(1)
            expect(page.locator("#facts")).to_contain_text("0 overflows")
            for panel in PANELS:
                expect(page.locator(f"#{panel} .main-svg").first).to_be_visible()
            assert metrics(url)["gnsswatch_state", "spoofing"] == 1
            assert (problems, hosts - {None}) == ([], {"127.0.0.1"})
            process.kill()
            expect(page.locator("#notice")).to_contain_text("has not answered")
            expect(page.locator("#state")).to_have_text("Spoofing")
        finally:
            process.kill()


def test_text_stays_text_and_a_dead_monitor_is_not_authentic(page, dashboard, monkeypatch):
    monkeypatch.setattr(board, "STALE_S", 1e9)
    dashboard.on_event(Event(t_s=0.1, kind=EventKind.RECEIVER, evidence=HOSTILE))
    dashboard.on_block(Watched(scenario(1)).blocks[-1])
    page.goto(dashboard.url)
    expect(page.locator("#state")).to_have_text("Authentic")
    expect(page.locator("#events")).to_contain_text(HOSTILE)
    expect(page.locator("#source")).to_contain_text(HOSTILE)
    assert page.locator("img").count() == 0
    dashboard.close()
    expect(page.locator("#state")).to_have_text("Undecided")


def test_metrics_give_the_sky_and_leave_out_what_is_stale(dashboard, monkeypatch):
    monkeypatch.setattr(board, "STALE_S", 1e9)
    assert metrics(dashboard.url)["gnsswatch_stale",] == 1
    watched = Watched(scenario(3))
    for block in watched.blocks:
        dashboard.on_block(block)
    dashboard.on_event(Event(t_s=1, kind=EventKind.RECEIVER, evidence="a gap"))
    fresh = metrics(dashboard.url)
    for prn, cn0_dbhz in watched.rows[watched.rows.t_s > 2.01].groupby("PRN").CN0.mean().items():
        assert fresh["gnsswatch_cn0_dbhz", str(prn)] == pytest.approx(cn0_dbhz, abs=1e-3)
    assert fresh["gnsswatch_state", "authentic"] == fresh["gnsswatch_events_total", "receiver"] == 1
    assert fresh["gnsswatch_satellites",] == len(watched.last)

    manual = (Path(__file__).parents[2] / "docs" / "views.md").read_text()
    assert {key[0] for key in fresh if f"`{key[0]}" not in manual} == set()

    monkeypatch.setattr(board, "STALE_S", 0)
    stale = metrics(dashboard.url)
    assert (stale["gnsswatch_stale",], stale["gnsswatch_state", "authentic"]) == (1, 0)
    assert not any(key[0] == "gnsswatch_cn0_dbhz" for key in stale)


def test_it_is_on_loopback_and_refuses_a_foreign_name(dashboard):
    assert dashboard.url.startswith("http://127.0.0.1:")
    for path in ("/", "/status.json", "/figures.json", "/metrics"):
        assert get(dashboard.url, path, Host="localhost:8080")[0] == 200
        assert get(dashboard.url, path, Host="elsewhere.example")[0] == 400


def test_a_bad_or_busy_address_is_one_clear_error(dashboard):
    for address in ("http", "70000", "-1", ":80", "http://localhost:80"):
        with pytest.raises(InputError, match="is not a port"):
            Dashboard(address)
    with pytest.raises(InputError, match="already in use"):
        Dashboard(str(urlsplit(dashboard.url).port))
