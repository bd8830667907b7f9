"""Trials of the phone runtime, in Chromium on this machine."""

import gzip
import math
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from footage import DEMO, list_videos
from measuring import Context, Figure, format_table, measure_poseclock
from station import sum_cpu_s

import phone_support
from poseclock import Engine, Segment, analyze_file

PEER = "@mediapipe/tasks-vision@1.2.3"
_MEMORY_MINUTES = 10

# The peer uses the same decoder as the runtime, and MediaPipe's own tracking on every frame.
_LOAD_PEER = """async () => {
    const policy = { httpEquiv: "Content-Security-Policy", content: "connect-src 'self'" }; // blocks usage reports
    document.head.append(Object.assign(document.createElement("meta"), policy));
    const directory = "/node_modules/@mediapipe/tasks-vision/";
    const { FilesetResolver, PoseLandmarker } = await import(`${directory}vision_bundle.mjs`);
    const options = { baseOptions: { modelAssetPath: "/pose.task", delegate: "CPU" }, runningMode: "VIDEO" };
    const files = await FilesetResolver.forVisionTasks(`${directory}wasm`);
    window.peer = await PoseLandmarker.createFromOptions(files, options);
    window.timestampMs = 0;
}"""
_RUN_PEER = """async () => {
    const { Input, BlobSource, VideoSampleSink, MP4, QTFF, WEBM } = demuxer;
    const source = new BlobSource(document.querySelector("input").files[0]);
    const track = await new Input({ source, formats: [MP4, QTFF, WEBM] }).getPrimaryVideoTrack();
    let poseCount = 0;
    for await (const sample of new VideoSampleSink(track).samples()) {
        const frame = sample.toVideoFrame();
        poseCount += peer.detectForVideo(frame, (timestampMs += 1000 * sample.duration)).landmarks.length;
        frame.close();
        sample.close();
    }
    return poseCount;
}"""
_RECORD_CLOCK = """() => {
    window.ticks = [];
    requestAnimationFrame(function recordTick(nowMs) {
        const clockS = stage.dataset.state === "holding" ? Number(document.getElementById("clock").textContent) : null;
        ticks.push([nowMs, clockS]);
        requestAnimationFrame(recordTick);
    });
}"""


@contextmanager
def serve_site(context: Context) -> Iterator[Any]:
    """Package the web app into the scratch directory, unless it is there, and serve it on the loopback interface."""
    if not (site := context.scratch / "site").exists():
        measure_poseclock("package", "web", "-o", site)
    with phone_support.serve_directory(site) as server:
        yield server


def get_boundary_error_s(expected: Sequence[Segment], actual: Sequence[Segment]) -> float:
    """Return the largest difference between starts or ends, or infinity if the labels differ."""
    if [hold.label for hold in expected] != [hold.label for hold in actual]:
        return math.inf
    pairs = zip(expected, actual, strict=True)
    return max((max(abs(a.start - b.start), abs(a.end - b.end)) for a, b in pairs), default=0.0)


def compare_with_python(context: Context) -> str:
    engine, errors_s, clips = Engine(), [], context.limit_items(list_videos(context.clips))
    with serve_site(context) as server, phone_support.open_phone_page() as page:
        phone_support.load_runtime(page, server.url)
        for clip in clips:
            actual = phone_support.parse_segments(phone_support.analyze_clip(page, clip))
            errors_s.append(get_boundary_error_s(analyze_file(clip, engine).segments, actual))
    errors_s = [*filter(math.isfinite, errors_s)]
    return (
        f"{len(errors_s)} of {len(clips)} clips have Python's labels, with starts and ends within "
        f"{max(errors_s, default=math.nan):.2f} s"
    )


def compare_live_holds(context: Context) -> str:
    """Compare the app's holds, from a fake camera at 8 poses a second, with those of `analyze`."""
    engine, rows = Engine(), []
    for clip in context.limit_items(list_videos(context.clips)):
        analysis, camera = analyze_file(clip, engine), phone_support.write_camera_file(clip, context.scratch)
        with serve_site(context) as server, phone_support.open_phone_page(camera) as page:
            phone_support.open_app(page, f"{server.url}?pose-rate=8").evaluate(_RECORD_CLOCK)
            page.click("#start")
            # Stop on the last frames, because the fake camera loops the clip.
            page.wait_for_function(
                f"() => camera.currentTime > {analysis.duration - 0.07} && !document.getElementById('stop').click()"
            )
            page.wait_for_selector("#welcome:visible")
            time.sleep(0.3)
            stored, ticks = phone_support.read_stored_holds(page), np.array(page.evaluate("ticks"), float)
        stall_ms, step_s = abs(np.diff(ticks, axis=0)[~np.isnan(np.diff(ticks[:, 1]))]).max(axis=0, initial=0)
        expected = ", ".join(f"{hold.label} {hold.duration:.2f} s" for hold in analysis.segments)
        actual = ", ".join(f"{hold['label']} {hold['duration']:.2f} s" for hold in stored)
        rows.append([clip.name, expected, actual, f"{step_s:.1f} s", f"{stall_ms:.0f} ms"])
    return format_table(("Clip", "`analyze`", "The app", "Longest clock step", "Longest stall"), rows)


def compare_with_mediapipe(context: Context, stride: int = 1) -> str:
    """Time both runtimes on every `stride`th clip, after a warm-up."""
    clips, site, costs_ms = context.limit_items(list_videos(context.clips)[::stride]), context.scratch / "site", []
    with serve_site(context) as server, phone_support.open_phone_page() as page:
        subprocess.run(
            ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--prefix", site, PEER], check=True
        )
        subprocess.run([context.peer_python, Path(__file__).with_name("peer.py"), site / "pose.task"], check=True)
        phone_support.load_runtime(page, server.url)
        page.add_script_tag(url="demuxer.js")
        page.evaluate(_LOAD_PEER)
        video_s = sum(phone_support.analyze_clip(page, clip)["duration"] for clip in clips)

        def run_peer(clip: Path) -> None:
            page.set_input_files("input", clip)
            assert page.evaluate(_RUN_PEER), f"MediaPipe detected nobody in {clip}"

        def read_clocks_s() -> list[float]:
            return [time.perf_counter(), sum_cpu_s(phone_support.list_chromium_processes())]

        run_peer(clips[0])
        runners: list[Callable[[Path], object]] = [run_peer, lambda clip: phone_support.analyze_clip(page, clip)]
        for run_clip in runners:
            start_s = read_clocks_s()
            for clip in clips:
                run_clip(clip)
            costs_ms.append(1000 * np.subtract(read_clocks_s(), start_s) / video_s)
    (peer_wall_ms, peer_cpu_ms), (wall_ms, cpu_ms) = costs_ms
    return (
        f"{wall_ms:.0f} ms for each second of {video_s:.0f} s of video, against {peer_wall_ms:.0f} ms for `{PEER}`: "
        f"{peer_wall_ms / wall_ms:.1f}x less time, and {peer_cpu_ms / cpu_ms:.1f}x less CPU"
    )


def measure_memory(context: Context) -> str:
    camera, medians_mb = phone_support.write_camera_file(DEMO, context.scratch), []
    with serve_site(context) as server, phone_support.open_phone_page(camera) as page:
        phone_support.open_app(page, server.url).click("#start")
        for _ in context.limit_items(range(_MEMORY_MINUTES)):
            sizes_mb = []
            for _ in context.limit_items(range(60)):
                page.wait_for_timeout(1000)
                renderers = (
                    p for p in phone_support.list_chromium_processes() if "--type=renderer" in " ".join(p.cmdline())
                )
                sizes_mb.append(max(process.memory_info().rss for process in renderers) / 1e6)
            medians_mb.append(f"{statistics.median(sizes_mb):.0f}")
        hold_count = len(phone_support.read_stored_holds(page))
        return f"the page's process, by minute: {', '.join(medians_mb)} MB; {hold_count} holds"


def measure_download(context: Context) -> str:
    with serve_site(context) as server, phone_support.open_phone_page() as page:
        phone_support.open_app(page, server.url)
    paths = {
        context.scratch / "site" / (url[1:] or "index.html") for url, status in server.requested_paths if status == 200
    }
    script_bytes = sum(len(gzip.compress(path.read_bytes())) for path in paths if path.suffix == ".js")
    total_bytes = sum(path.stat().st_size for path in paths)
    return f"{total_bytes / 1e6:.1f} MB uncompressed; the scripts are {script_bytes / 1e3:.0f} kB gzipped"


def take_phone_figures(context: Context) -> Figure:
    context = replace(context, clips=context.get_data_path("holds"))
    rows = [
        ("first download", measure_download(context)),
        ("agreement", compare_with_python(context)),
        ("speed, on every third clip", compare_with_mediapipe(context, stride=3)),
    ]
    return Figure("One run on `holds`, in headless Chromium with WebAssembly.", format_table(("Trial", "Result"), rows))
