"""The three pages in Chromium, at TV and phone sizes."""

import csv
import re
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
from playwright.sync_api import expect

from poseclock_devices.station.storage.database import Database
from poseclock_train.scenes import Scene
from station_support import StationProcess, fill_database, find_free_port, wait_until
from support import RALLY, build_bystander, write_video

expect.set_options(timeout=45_000)
NAME = "=1+1 <img src=x onerror=alert(1)>"
_RECORD_BEEPS = """window.beeps = [];
Object.defineProperty(BaseAudioContext.prototype, "state", { get: () => "running" });
OscillatorNode.prototype.start = function () { beeps.push(this.frequency.value) };
OscillatorNode.prototype.stop = () => {};"""


def build_looping_config(clip, extra=""):
    return f"{extra}\n[[cameras]]\nsource = '{clip}'\nloop = true"


def is_within_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_tv_runs_a_clock_beeps_and_reconnects_after_a_restart(page, planche_clip, tmp_path):
    port = find_free_port()
    options = {"config": build_looping_config(planche_clip, f"url = 'http://127.0.0.1:{port}'")}
    page.set_viewport_size({"width": 1920, "height": 1080})
    page.add_init_script(_RECORD_BEEPS)
    with StationProcess(tmp_path, "--port", port, **options) as station:
        station.add_athlete(NAME)[1].put("/api/me/claim", json={"zone": "Camera"})
        page.goto(station.links["tv"])
        expect(page.locator(".note")).to_have_text("Personal best!")
        expect(page.locator("#today")).to_contain_text(f"Planche{NAME}")
        expect(page.locator(".holding .skill")).to_have_text("Planche")
        assert page.locator(".clock").bounding_box()["height"] > 1080 / 4
        has_drawn_pixels = (
            "(node) => node.getContext('2d').getImageData(0, 0, node.width, node.height).data.some(Boolean)"
        )
        assert page.locator("canvas").evaluate(has_drawn_pixels)
        page.wait_for_function("() => beeps.includes(880) && beeps.includes(1047)")
        code = cv2.imdecode(np.frombuffer(page.locator("#qr").screenshot(), np.uint8), cv2.IMREAD_GRAYSCALE)
        assert cv2.QRCodeDetector().detectAndDecode(code)[0] == station.links["phone"]
        assert is_within_viewport(page)
        assert next(content for kind, content in station.iter_events() if kind == "board")["counts"] == {}
    expect(page.locator("#banner")).to_contain_text("cannot be reached")

    close_up = Scene([build_bystander()]).render(0)[:270]
    cropped = write_video(tmp_path / "close.mp4", ((step / 5, close_up) for step in range(100)))
    with StationProcess(
        tmp_path, "--port", port, "--source", cropped, "--source", f"rtsp://127.0.0.1:{find_free_port()}/a"
    ):
        expect(page.locator(".skill")).to_contain_text(["Step back", "Camera lost"])
        expect(page.locator("#banner")).to_be_hidden()


def test_an_athlete_joins_claims_corrects_and_exports(page, planche_clip, tmp_path):
    with closing(Database(tmp_path / "data")) as database:
        fill_database(database, 100, ["Earlier"])
    page.set_viewport_size({"width": 360, "height": 740})
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else 1 / 0)

    def click_button(name):
        page.get_by_role("button", name=name).first.click()

    with StationProcess(tmp_path, config=build_looping_config(planche_clip)) as station:
        page.goto(station.links["phone"])
        page.get_by_placeholder("Your name", exact=True).fill(NAME)
        click_button("Add me")
        click_button("Claim")
        expect(page.locator("#hint")).to_contain_text("Personal best!")
        click_button("Leave")
        page.reload()
        click_button("History")
        click_button("Planche")
        page.get_by_label("Seconds").fill("7,5 s")
        click_button("Save")
        expect(page.locator("#holds li").first).to_contain_text("corrected7.5 s")
        with page.expect_download() as download:
            page.get_by_text("Export CSV").click()
        row = next(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
        assert (row["athlete"], row["duration"]) == (f"'{NAME}", "7.5")
        assert is_within_viewport(page)
        click_button("7.5 s")
        click_button("Delete")
        expect(page.locator("#holds")).not_to_contain_text("7.5 s")

        page.locator("#switch").click()
        click_button("Earlier")
        page.get_by_label("Code").fill("000")
        click_button("Sign in")
        expect(page.locator("#pair [role=alert]")).to_contain_text("code")
        page.get_by_label("Code").fill(station.owner.post("/api/owner/athletes/1/code").json()["code"])
        click_button("Sign in")
        expect(page.locator("#switch")).to_have_text("Earlier")
        click_button("Progress")
        expect(page.locator("#records li")).to_have_count(5)
        label = page.locator("#charted").input_value()
        expect(page.locator("#chart circle")).to_have_count(
            len(station.gym.get(f"/api/athletes/1/progress?label={label}").json())
        )
        station.owner.delete("/api/owner/athletes/1")
        click_button("History")
        expect(page.locator("#toast")).to_contain_text("Earlier has been removed")


def test_the_owner_draws_a_zone_and_cross_site_requests_fail(page, planche_clip, tmp_path):
    page.on("dialog", lambda dialog: dialog.accept())
    with StationProcess(tmp_path, config=build_looping_config(planche_clip)) as station:
        station.add_athlete(NAME)
        page.goto(station.links["owner"])
        page.wait_for_function("() => document.querySelector('.preview img')?.naturalWidth")
        x, y, width, height = page.locator(".preview").bounding_box().values()
        page.mouse.move(x + 0.75 * width, y + 0.7 * height)
        page.mouse.down()
        page.mouse.move(x + 0.25 * width, y + 0.1 * height)
        page.mouse.up()
        page.get_by_label("Zone's name").fill(NAME)
        page.get_by_label("Minimum hold").fill("1,5")
        page.get_by_role("button", name="Save").click()
        layout = wait_until(lambda: (stored := station.owner.get("/api/owner/layout").json())["zones"] and stored)
        assert (layout["min_hold"], np.round(layout["zones"][0]["box"], 2).tolist()) == (1.5, [0.25, 0.1, 0.75, 0.7])
        wait_until(lambda: any(hold["zone"] == NAME for hold in station.get_holds()))
        expect(page.locator("#verdict")).to_have_text("All is well")
        with page.expect_download() as download:
            page.get_by_text("Download a backup").click()
        assert download.value.path().read_bytes().startswith(b"SQLite format 3")
        page.locator("#athletes").get_by_role("button", name="Remove").click()
        expect(page.locator("#athletes")).to_have_text("Nobody")

        (tmp_path / "site").mkdir()
        with ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
        ) as other_site:
            threading.Thread(target=other_site.serve_forever, daemon=True).start()
            page.goto(f"http://127.0.0.1:{other_site.server_port}/")
            assert page.evaluate(_CROSS_SITE_REQUESTS, station.url) == ["refused"] * 4
            other_site.shutdown()
        assert not any("Camera" in frame.content() for frame in page.frames)
        assert station.local.get("/api/athletes").json() == []


_CROSS_SITE_REQUESTS = """async (url) => {
    const body = new Blob(['{"name": "intruder"}']), json = { "Content-Type": "application/json" };
    const frame = Object.assign(document.createElement("iframe"), { src: url });
    await new Promise((onload) => document.body.append(Object.assign(frame, { onload })));
    const requests = [
        fetch(`${url}/api/holds`),
        fetch(`${url}/api/athletes`, { method: "POST", mode: "no-cors", body }),
        fetch(`${url}/api/athletes`, { method: "POST", headers: json, body }),
        new Promise((onopen, onerror) => Object.assign(new EventSource(`${url}/api/events`), { onopen, onerror })),
    ];
    return Promise.all(requests.map((request) => request.then(() => "answered", () => "refused")));
}"""


def test_strokes_are_counted_on_the_tv_and_the_phone(page, tmp_path):
    with StationProcess(
        tmp_path, "--model", "table-tennis", "--zone", "0,0,0.5,1", config=build_looping_config(RALLY)
    ) as station:
        page.goto(station.links["phone"])
        page.fill("#add input", "Player")
        page.click("#add button")
        page.click("#zones button")
        expect(page.locator("#hint")).to_contain_text("a minute")
        assert page.inner_text("#clock").isdecimal()
        page.click("nav >> text=Progress")
        expect(page.locator("#records")).to_contain_text("hand")
        page.goto(station.links["tv"])
        expect(page.locator(".note")).to_contain_text("a minute")
        expect(page.locator("#today b")).to_have_text([re.compile(r"^\d+$")] * 2)
        assert page.inner_text(".clock").isdecimal()
        counts = station.local.get("/api/athletes/1/counts").json()
        assert [count["label"] for count in counts] == ["backhand", "forehand"]
        page.goto(station.links["owner"])
        expect(page.locator("#verdict")).to_have_text("All is well")
        expect(page.get_by_label("Minimum hold")).to_be_hidden()
