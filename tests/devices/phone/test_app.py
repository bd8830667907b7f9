"""The app in Chromium. Its fake camera shows a rendered planche, which is held for 2 s of every 4.2 s."""

import csv
import json
import re
import shutil
from http.client import HTTPConnection

import pytest
from playwright.sync_api import expect

from phone_support import (
    RENDERED_TOLERANCE_S,
    analyze_clip,
    load_runtime,
    open_app,
    open_phone_page,
    read_stored_holds,
    serve_directory,
)
from poseclock_devices.bench.metric_names import METRIC_NAMES
from poseclock_devices.package.node import MOBILE_SOURCE_DIRECTORY
from support import ROOT, run

expect.set_options(timeout=60_000)

_INSTALL_SPIES = """
window.sounds = [];
const { start } = OscillatorNode.prototype;
OscillatorNode.prototype.start = function () { sounds.push(this.frequency.value); start.call(this); };
window.SpeechSynthesisUtterance = class { constructor(text) { this.text = text; } };
const local = { lang: "en-GB", localService: true };
speechSynthesis.getVoices = () => [{ lang: "en-US", localService: false, default: true }, local];
speechSynthesis.speak = ({ text, voice }) => text.trim() && sounds.push(voice.localService && text);
window.locks = 0;
navigator.wakeLock.request = async () => (locks++, { release: () => locks-- });
"""
_SET_HIDDEN = """(hidden) => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def export_history_rows(page):
    page.click("nav >> text=History")
    with page.expect_download() as download:
        page.click("#export")
    return list(csv.DictReader(download.value.path().read_text().splitlines()))


def wait_until_held(page):
    page.wait_for_function("() => document.querySelector('[data-state=holding] #clock')?.textContent >= 0.8")


def test_an_offline_session_on_a_slow_phone_times_announces_and_stores_holds(site, camera, planche_holds):
    with open_phone_page(camera) as page:
        page.add_init_script(_INSTALL_SPIES)
        with serve_directory(site) as server:
            open_app(page, f"{server.url}?pose-rate=8")
            assert page.title() == page.inner_text("#welcome h1") == "Holds <b>& co"
            session = page.context.new_cdp_session(page)
            assert session.send("Page.getAppManifest")["errors"] == []
            error_ids = {
                error["errorId"] for error in session.send("Page.getInstallabilityErrors")["installabilityErrors"]
            }
            assert error_ids <= {"in-incognito"}
            sizes = [
                (site / (path[1:].partition("?")[0] or "index.html")).stat().st_size
                for path, status in server.requested_paths
                if status == 200
            ]
            assert 15e6 < sum(sizes) < 25e6
        with pytest.raises(ConnectionError):
            HTTPConnection(*server.server_address).request("GET", "/")

        page.reload()
        page.click("#start")
        expect(page.locator("#recent li")).to_have_count(2)
        assert page.evaluate("locks") == 1
        assert page.inner_text("#notices") == ""
        page.click("#stop")
        expect(page.locator("#start")).to_be_visible()
        assert (page.evaluate("locks"), page.evaluate("camera.srcObject")) == (0, None)
        holds = read_stored_holds(page)[:2]
        assert [hold["label"] for hold in holds] == ["planche"] * 2
        assert holds[1]["duration"] == pytest.approx(planche_holds[0].duration, abs=0.5)  # other tests load the CPU
        assert page.evaluate("sounds")[:3] == [880, 440, f"Planche, {holds[0]['duration']:.1f} seconds"]

        page.reload()
        rows = export_history_rows(page)
        assert [(row["label"], float(row["duration"])) for row in rows[:2]] == [
            ("planche", pytest.approx(hold["duration"], abs=1e-3)) for hold in holds
        ]
        assert f"{max(float(row['duration']) for row in rows):.1f} s" in page.inner_text("#records")
        page.once("dialog", lambda dialog: dialog.accept())
        page.click("#days button")
        expect(page.locator("#days li")).to_have_count(len(rows) - 1)
        assert len(read_stored_holds(page)) == len(rows) - 1


def test_neither_the_page_nor_its_worker_can_reach_another_origin(server, tmp_path):
    with serve_directory(tmp_path) as other, open_phone_page() as page:
        open_app(page, server.url)
        for context in (page, *page.workers):
            attempt = "(url) => fetch(url, { mode: 'no-cors' }).then(() => 'sent', () => 'refused')"
            assert context.evaluate(attempt, other.url) == "refused"
        assert (len(page.workers), other.requested_paths) == (1, [])


def test_a_hold_ends_when_the_page_is_hidden_or_the_camera_stalls(server, camera):
    with open_phone_page(camera) as page:
        open_app(page, server.url).click("#start")
        wait_until_held(page)
        page.evaluate(_SET_HIDDEN, True)
        expect(page.locator("#notices")).to_contain_text("in the background")
        expect(page.locator("#recent li")).to_have_count(1)
        expect(page.locator("#camera")).to_have_js_property("srcObject", None)
        page.evaluate(_SET_HIDDEN, False)
        wait_until_held(page)
        page.evaluate("camera.srcObject.getTracks()[0].stop()")
        expect(page.locator("#notices")).to_contain_text("stopped sending pictures")
        page.click("#flip")
        expect(page.locator("#recent li")).to_have_count(3)
        expect(page.locator("#view")).not_to_have_class(re.compile("mirrored"))
        assert [hold["duration"] < 1.8 for hold in read_stored_holds(page)[:3]] == [True, True, False]


def test_an_active_hold_is_stored_once_when_the_page_is_closed(server, camera):
    with open_phone_page(camera) as page:
        open_app(page, server.url).click("#start")
        wait_until_held(page)
        for _ in range(2):
            page.reload()
            page.wait_for_selector("#start:enabled")
            assert [hold["label"] for hold in read_stored_holds(page)] == ["planche"]


def test_a_denied_or_missing_camera_shows_a_notice(server, camera):
    for options, message in (({"camera": camera, "allowed": False}, "was refused"), ({}, "No camera was found")):
        with open_phone_page(**options) as page:
            open_app(page, server.url).click("#start")
            expect(page.locator("#notices")).to_contain_text(message)
            expect(page.locator("#start")).to_be_visible()


def test_a_slow_phone_shows_a_notice(server, camera):
    with open_phone_page(camera) as page:
        open_app(page, f"{server.url}?pose-rate=2").click("#start")
        expect(page.locator("#notices")).to_contain_text("too slow")


def test_a_videos_holds_survive_a_full_storage_quota(server, planche_clip, planche_holds, tmp_path):
    with open_phone_page() as page:
        session, origin = page.context.new_cdp_session(page), {"origin": server.url.rstrip("/")}
        session.send("Storage.overrideQuotaForOrigin", {**origin, "quotaSize": 1})
        open_app(page, f"{server.url}#video")
        assert "only online" in page.text_content("#status")
        (text := tmp_path / "<i>.mp4").write_text("hello")
        page.set_input_files("#file", text)
        expect(page.locator("#notices")).to_contain_text("<i>.mp4: not an MP4")

        page.set_input_files("#file", planche_clip)
        expect(page.locator("#found li")).to_have_count(1)
        shown_s = [float(number) for number in re.findall(r"(\d+\.\d) s", page.inner_text("#found li"))]
        assert pytest.approx(planche_holds[0].duration, abs=RENDERED_TOLERANCE_S) in shown_s
        line, bar = (page.locator(name).bounding_box() for name in ("#timeline", "#timeline b"))
        assert (bar["x"] - line["x"]) / line["width"] == pytest.approx(planche_holds[0].start / 4.2, abs=0.03)
        page.click("#keep")
        expect(page.locator("#notices")).to_contain_text("storage is full")
        assert [row["source"] for row in export_history_rows(page)] == ["video"]

        session.send("Storage.overrideQuotaForOrigin", origin)
        page.click("nav >> text=Video")
        page.set_input_files("#file", ROOT / "runtime/poseclock/assets/demo.mp4")
        expect(page.locator("#found li")).to_have_count(4)
        page.click("#keep")
        expect(page.locator("#notices")).to_be_empty()
        assert len(read_stored_holds(page)) == 5
        assert {*read_stored_holds(page)[0]} == {
            *("id", "at", "label", "name", "variant", "duration", "confidence", "source", "isStroke")
        }


def test_the_first_stored_format_opens(server):
    store = """(holds) => new Promise((resolve) => {
        const opening = indexedDB.open("poseclock", 1);
        opening.onupgradeneeded = () => {
            const store = opening.result.createObjectStore("holds", { keyPath: "id" });
            for (const hold of holds) store.put(hold);
        };
        opening.onsuccess = () => resolve(opening.result.close());
    })"""
    with open_phone_page() as page:
        page.goto(f"{server.url}poseclock/")
        page.evaluate(store, json.loads((ROOT / "tests/released/phone-1.json").read_text()))
        rows = export_history_rows(open_app(page, server.url))
        assert "<b>Own skill" in page.inner_text("#records")
    assert [[*row.values()] for row in rows] == [
        ["2027-01-04T12:00:00.000Z", "planche", "tuck", "3.250", "0.940", "camera"],
        ["2027-01-04T12:01:00.000Z", "'=own, skill", "", "1.500", "0.800", "video"],
    ]


def test_a_new_release_replaces_the_old_one_atomically(tmp_path):
    assert run("package", "web", "-o", tmp_path, "--name", "Old").returncode == 0
    with serve_directory(tmp_path) as server, open_phone_page() as page:
        open_app(page, server.url)
        assert run("package", "web", "-o", tmp_path, "--name", "New").returncode == 0
        page.evaluate("""async () => {
            const registration = await (await navigator.serviceWorker.ready).update();
            while (registration.installing) await new Promise((resolve) => setTimeout(resolve, 50));
        }""")
        assert page.title() == "Old"
        page.goto("about:blank")
        page.wait_for_timeout(1000)
        assert open_app(page, server.url).title() == "New"
        assert len(page.evaluate("caches.keys()")) == 1


def test_the_latency_page_saves_a_result_that_bench_reads(site, planche_clip, tmp_path):
    short_site = shutil.copytree(site, tmp_path / "site")
    shutil.copy(planche_clip, short_site / "demo.mp4")
    metadata = json.loads((short_site / "bench.json").read_text())
    assert [hold["label"] for hold in metadata["truth"]] == ["front_lever", "l_sit", "planche", "iron_cross"]
    (short_site / "bench.json").write_text(
        json.dumps(metadata | {"truth": [{"label": "planche", "start": 1.1, "end": 3.1}]})
    )
    with serve_directory(short_site) as server, open_phone_page(service_workers="block") as page:
        open_app(page, f"{server.url}?pose-rate=15#latency").click("#measure")
        with page.expect_download(timeout=120_000) as download:
            page.click("#save-result", timeout=120_000)
        download.value.save_as(saved := tmp_path / "phone.json")
    before = ROOT / "tests/released/bench-1.json"
    process = run("bench", "--load", saved, "--compare", before, "--report", tmp_path / "both.html", "--json")
    result = json.loads(process.stdout)
    figures = result["figures"]
    assert {*METRIC_NAMES} - {*figures} <= {"cpu_percent", "peak_mb", "masf1", "final_time_s"}
    assert (figures["frame_calls"], figures["holds_missed"], len(result["rounds"])) == (101, 0, 3)
    assert 90 < figures["frame_percent"] <= 100.1
    assert figures["landmarks_p50_ms"] + figures["crop_p99_ms"] > 1000 / 15 - 2
    assert "landmarks_p50_ms" in {change["name"] for change in result["changes"]}
    assert "Against AMD EPYC" in (tmp_path / "both.html").read_text()


def test_the_embedding_example_times_a_hold(site, camera, tmp_path):
    example = (MOBILE_SOURCE_DIRECTORY / "example/index.html").read_text()
    assert f"```html\n{example}```" in (ROOT / "docs/embedding.md").read_text()
    (tmp_path / "index.html").write_text(example)
    (tmp_path / "poseclock").symlink_to(site / "poseclock")
    with serve_directory(tmp_path) as server, open_phone_page(camera) as page:
        page.goto(server.url)
        expect(page.locator("li").first).to_have_text(re.compile(r"Planche [12]\.\d s"))


def test_webgpu_gives_the_same_pose_and_the_cpu_takes_over_when_it_is_lost(server, planche_clip):
    """The GPU is SwiftShader, a software implementation."""
    estimate_pose = """async (time) => {
        const video = document.createElement("video");
        video.src = URL.createObjectURL(document.querySelector("input").files[0]);
        await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
        await clock.endHolds();
        return [...(await clock.push(video, time)).people[0].landmarks];
    }"""
    with open_phone_page(None, "--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader") as page:
        assert load_runtime(page, server.url)["accelerator"] == "wasm"
        page.set_input_files("input", planche_clip)
        on_cpu = page.evaluate(estimate_pose, 0)
        assert load_runtime(page, server.url, accelerator="webgpu")["accelerator"] == "webgpu"
        page.set_input_files("input", planche_clip)
        page.workers[0].evaluate("""() => {
            const { createCommandEncoder } = GPUDevice.prototype;
            GPUDevice.prototype.createCommandEncoder = function (...values) {
                self.device = this;
                return createCommandEncoder.apply(this, values);
            };
        }""")
        on_gpu = page.evaluate(estimate_pose, 0)
        for column, tolerance in enumerate((0.01, 0.01, 0.01, 0.05)):  # the GPU emulates int8; column 3 is visibility
            assert on_gpu[column::4] == pytest.approx(on_cpu[column::4], abs=tolerance)
        expected = analyze_clip(page, planche_clip)
        page.workers[0].evaluate("device.destroy()")
        assert page.evaluate(estimate_pose, 0) == on_cpu
        assert analyze_clip(page, planche_clip) == expected
