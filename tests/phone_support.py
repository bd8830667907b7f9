"""A packaged site in Chromium, as a phone with a clip for its camera. The benchmark uses it too."""

import json
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from playwright.sync_api import sync_playwright

from poseclock import Segment
from poseclock_devices.package.node import MOBILE_SOURCE_DIRECTORY
from support import OFFLINE_CHROMIUM, find_program, run_ffmpeg, skip_or_fail

# The runtimes resample pixels differently, so their boundaries agree only as closely as two encodings of a clip do.
RENDERED_TOLERANCE_S, REAL_TOLERANCE_S = 0.2, 0.5
PHONE = {"viewport": {"width": 390, "height": 760}, "device_scale_factor": 2, "is_mobile": True, "has_touch": True}


class _Handler(SimpleHTTPRequestHandler):
    def log_request(self, code="-", size="-"):
        self.server.requested_paths.append((self.path, int(code)))

    def log_error(self, *arguments):
        pass


@contextmanager
def serve_directory(directory):
    """Yield a server with `url`, and `asked`, which lists each requested path with its status."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=directory)) as server:
        server.requested_paths, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def write_camera_file(clip, directory):
    """Convert `clip` for Chromium's fake camera, which loops it from when the camera is opened."""
    run_ffmpeg("-i", clip, "-pix_fmt", "yuv420p", target := directory / f"{clip.stem}.y4m")
    return target


@contextmanager
def open_phone_page(camera=None, *flags, allowed=True, **context_options):
    """Yield a page. Fail on any uncaught error, and on any request to another host."""
    flags = [*OFFLINE_CHROMIUM, *flags, f"--use-fake-ui-for-media-stream{'' if allowed else '=deny'}"]
    if camera:
        flags += ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={camera}"]
    with sync_playwright() as playwright:
        browser, errors = playwright.chromium.launch(executable_path=find_program("chromium"), args=flags), []
        context = browser.new_context(**PHONE | context_options)
        context.on("weberror", lambda error: errors.append(error.error))
        local = ("blob:", "data:", "http://127.0.0.1:")
        context.on("request", lambda request: request.url.startswith(local) or errors.append(request))
        try:
            yield context.new_page()
        finally:
            browser.close()
    assert not errors


def list_chromium_processes():
    return [process for process in psutil.Process().children(recursive=True) if "chrom" in process.name()]


def open_app(page, url):
    page.goto(url)
    page.wait_for_selector("#start:enabled", state="attached")
    return page


def load_runtime(page, url, **options):
    """Load the runtime as the global `clock`, on a page of the site other than the app."""
    page.goto(f"{url}poseclock/")
    script = """async (options) => {
        window.clock = await (await import("./index.js")).PoseClock.load(".", options);
        document.body.innerHTML = "<input type=file>";
        return clock.about;
    }"""
    return page.evaluate(script, options)


def add_test_script(page, name):
    """Add the exports of test/`name`.ts to the page, as the global `name`."""
    if not (esbuild := MOBILE_SOURCE_DIRECTORY / "node_modules/.bin/esbuild").exists():
        skip_or_fail("devices/mobile/node_modules, which `make test` sets up where there is npm")
    command = [esbuild, MOBILE_SOURCE_DIRECTORY / f"test/{name}.ts", "--bundle", f"--global-name={name}"]
    page.add_script_tag(content=subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def read_conformance_vectors(site):
    return json.loads((site / "poseclock/conformance.json").read_text())


def compute_conformance_results(site, vectors):
    """Return the TypeScript's results for the inputs in `vectors`."""
    with serve_directory(site) as server, open_phone_page() as page:
        page.goto(f"{server.url}poseclock/")
        add_test_script(page, "conformance")
        call = "async (text) => JSON.stringify(await conformance.computeResults(location.href, JSON.parse(text)))"
        return json.loads(page.evaluate(call, json.dumps(vectors)))


def assert_replays_match(cases, results):
    """`cases` maps names to replay cases, in the order of `results["replay"]`."""
    for (name, case), result in zip(cases.items(), results["replay"], strict=True):
        assert "error" not in result, f"{name}: {result['error']}"
        assert result["call_count"] == len(case["calls"]), name
        assert result["events"] == [pytest.approx(event, abs=1e-5) for event in case["events"]], name


def assert_hold_cases_match(vectors, results):
    for case, result in zip(vectors["holds"], results["holds"], strict=True):
        expected, actual = ([event for event in side["events"] if event["kind"] == "end"] for side in (case, result))
        assert expected
        assert actual == [pytest.approx(event, abs=0.03) for event in expected]


def analyze_clip(page, clip, **options):
    """Return the result of `clock.analyze`, or its error's message."""
    page.set_input_files("input", clip)
    call = "(options) => clock.analyze(document.querySelector('input').files[0], options).catch((e) => e.message)"
    return page.evaluate(call, options)


def parse_segments(analysis):
    return [Segment(row["label"], row["start"], row["end"], variant=row["variant"]) for row in analysis["segments"]]


def read_stored_holds(page):
    """Return the app's stored holds, oldest first."""
    script = """() => new Promise((resolve) => {
        indexedDB.open("poseclock").onsuccess = ({ target: { result: database } }) => {
            database.transaction("holds").objectStore("holds").getAll().onsuccess = ({ target }) => {
                database.close();
                resolve(target.result);
            };
        };
    })"""
    return sorted(page.evaluate(script), key=lambda hold: hold["at"])
