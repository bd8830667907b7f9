"""Other browsers' behaviour, imitated in Chromium by a user agent string or by replacing an API."""

import shutil

import pytest
from playwright.sync_api import expect

from phone_support import analyze_clip, load_runtime, open_app, open_phone_page, parse_segments, serve_directory
from poseclock import analyze_file
from poseclock.formats.bundle import ASSETS
from support import PLANCHE, assert_holds, render_frames, write_video

ANDROID = "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 Chrome/140.0.0.0 Mobile Safari/537.36"
IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS {} like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148"
IPAD = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 Version/{} Safari/605.1.15"
WAKE_LOCK_NOTICE = "The screen cannot be kept on"

# As in WebKit, the first request succeeds only during a tap, and later requests at any time.
_WEBKIT_WAKE_LOCK = """
window.lockCount = 0;
let [isTapping, isAuthorized] = [false, false];
addEventListener("click", () => { isTapping = true; setTimeout(() => (isTapping = false)); }, true);
navigator.wakeLock.request = async () => {
    if (!(isAuthorized ||= isTapping)) throw new DOMException("no transient activation", "NotAllowedError");
    lockCount++;
    return { release: async () => lockCount-- };
};
"""


@pytest.mark.parametrize(
    "removed",
    [["GPUAdapter.prototype.info", "GPUDevice.prototype.adapterInfo"], []],
    ids=["before Chrome 127", "before Chrome 136"],
)
def test_the_runtime_starts_with_an_older_webgpu_api(site, tmp_path, removed):
    worker = shutil.copytree(site / "poseclock", tmp_path / "poseclock") / "worker.js"
    deletions = "".join(f"delete {name};" for name in [*removed, "GPUAdapterInfo.prototype.isFallbackAdapter"])
    worker.write_text(f"{deletions}GPUAdapter.prototype.isFallbackAdapter = true;\n{worker.read_text()}")
    with (
        serve_directory(tmp_path) as server,
        open_phone_page(None, "--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader") as page,
    ):
        assert load_runtime(page, server.url)["accelerator"] == "wasm"
        assert page.evaluate("async () => (await navigator.gpu.requestAdapter()) !== null")
        if removed:
            assert load_runtime(page, server.url, accelerator="webgpu")["accelerator"] == "wasm"
        assert page.evaluate("clock.push(new ImageData(64, 64), 0)")["people"] == []


def test_the_android_canvas_copy_gives_pythons_holds(server, engine, tmp_path):
    rotated_clip = write_video(tmp_path / "rotated.mp4", render_frames(PLANCHE), turn_deg=90)
    with open_phone_page(user_agent=ANDROID) as page:
        load_runtime(page, server.url)
        page.workers[0].evaluate("""() => {
            self.copyCount = 0;
            const construct = (Type, values) => (copyCount++, new Type(...values));
            self.VideoFrame = new Proxy(VideoFrame, { construct });
        }""")
        for clip in (ASSETS / "demo.mp4", rotated_clip):
            assert_holds(parse_segments(analyze_clip(page, clip)), analyze_file(clip, engine).segments, 0.5)
        assert page.workers[0].evaluate("copyCount") > 100


@pytest.mark.parametrize(
    ("user_agent", "is_standalone", "expects_notice"),
    [
        (IPHONE.format("18_3_1"), True, True),
        (IPAD.format("17.6"), True, True),
        (IPHONE.format("18_4"), True, False),
        (IPHONE.format("17_6"), False, False),
    ],
)
def test_an_old_home_screen_app_says_that_the_screen_may_sleep(
    server, camera, user_agent, is_standalone, expects_notice
):
    with open_phone_page(camera, user_agent=user_agent) as page:
        page.add_init_script(f"{_WEBKIT_WAKE_LOCK}navigator.standalone = {str(is_standalone).lower()};")
        open_app(page, server.url).click("#start")
        page.wait_for_selector("#stage")
        assert page.evaluate("lockCount") == 1
        assert (WAKE_LOCK_NOTICE in page.inner_text("#notices")) == expects_notice


@pytest.mark.parametrize("is_tapped_first", [True, False])
def test_a_video_analysis_gets_the_wake_lock_without_a_recent_tap(server, planche_clip, is_tapped_first):
    with open_phone_page() as page:
        page.add_init_script(_WEBKIT_WAKE_LOCK)
        open_app(page, f"{server.url}#video")
        page.workers[0].evaluate("() => { self.onmessage = null; }")  # so that the analysis stays in progress
        if is_tapped_first:
            page.click("nav >> text=Video")
            page.evaluate("new Promise((resolve) => setTimeout(resolve))")
        page.set_input_files("#file", planche_clip)
        page.wait_for_selector("#analysing")
        if not is_tapped_first:
            expect(page.locator("#notices")).to_contain_text(WAKE_LOCK_NOTICE)
            page.click("nav >> text=Video")
        page.wait_for_function("() => lockCount === 1")
        expect(page.locator("#notices")).not_to_contain_text(WAKE_LOCK_NOTICE)
