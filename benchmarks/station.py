"""Trials of the station, each on a real `poseclock serve` process."""

import asyncio
import io
import json
import random
import socket
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, redirect_stdout, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx
import numpy as np
import psutil
from footage import DEMO, list_videos, repeat_video
from measuring import Context, Figure, Usage, format_table

import phone_support
from poseclock import analyze
from poseclock.outputs.encode import write_video
from poseclock.sources.live.source import open_live
from poseclock_devices.station.storage.database import Database
from poseclock_train.scenes import Scene, create_skill_scene
from poseclock_train.simulation.skills import load_skills
from station_support import StationProcess, fill_database, wait_until

_UNTHROTTLED = "speed = 10000"
_VISIT_FPS = 5


@contextmanager
def _start_station(directory: Path, source: Path, camera_options: str = "", options: str = "") -> Iterator[Any]:
    directory.mkdir(exist_ok=True)
    config = f"{options}\n[[cameras]]\nsource = {json.dumps(str(source.absolute()))}\n{camera_options}"
    with (
        redirect_stdout(io.StringIO()),
        StationProcess(directory, config=config) as station,
    ):  # which prints its log on exit
        yield station


def _list_processes(station: Any) -> list[psutil.Process]:
    parent = psutil.Process(station.process.pid)
    return [parent, *parent.children()]


def sum_cpu_s(processes: Iterable[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _render_visit(context: Context, min_duration_s: float = 0) -> Path:
    """Render a planche, followed by an empty room until `min_duration_s`."""
    scene = create_skill_scene(load_skills(), "planche", "crouch")
    empty_room = Scene([], scene.size_wh).render(0)
    times_s = (index / _VISIT_FPS for index in range(round(max(scene.duration_s, min_duration_s) * _VISIT_FPS)))
    frames = ((time_s, scene.render(time_s) if time_s < scene.duration_s else empty_room) for time_s in times_s)
    write_video(path := context.scratch / "visit.mp4", frames, scene.size_wh)
    return path


def measure_throughput(context: Context, video: Path) -> Usage:
    """Return the usage of a station that plays `video` unthrottled. Its processes are polled, since a worker exits."""
    start_s, cpu_times_s, peak_mb = time.monotonic(), {}, 0.0
    with _start_station(context.scratch, video, _UNTHROTTLED) as station:

        def poll_processes() -> bool:
            nonlocal peak_mb
            time.sleep(0.1)
            for process in _list_processes(station):
                with suppress(psutil.NoSuchProcess):
                    cpu_times_s[process.pid] = sum_cpu_s([process])
                    peak_mb = max(peak_mb, process.memory_info().rss / 1e6)
            return bool(station.get_camera_states() == ["ended"])

        wait_until(poll_processes, 600)
        return Usage(sum(cpu_times_s.values()), time.monotonic() - start_s, peak_mb)


def count_holds_lost_to_kills(context: Context) -> str:
    """Send SIGKILL 100 times: half at any moment, start-up included, and half within 5 ms of an announced hold."""
    rng, announced_ids, visit = random.Random(0), set(), _render_visit(context)
    for index in context.limit_items(range(100), 2):
        with (
            _start_station(context.scratch, visit, "loop = true\nspeed = 100") as station,
            suppress(httpx.TransportError),
        ):
            if index % 2:
                threading.Timer(rng.uniform(0, 2), station.process.kill).start()
                time.sleep(0.2)
            else:
                wait_until(station.health)
            for hold in (content for kind, content in station.iter_events() if kind == "hold"):
                announced_ids.add(hold["id"])
                if not index % 2:
                    threading.Timer(rng.uniform(0, 0.005), station.process.kill).start()
        with closing(sqlite3.connect(f"file:{context.scratch}/data/station.db?mode=ro", uri=True)) as database:
            assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
            stored_ids = {row[0] for row in database.execute("SELECT id FROM holds")}
    return f"{len(announced_ids - stored_ids)} of {len(announced_ids)} announced holds lost; no integrity check failed"


def measure_day_memory(context: Context) -> str:
    """Play eight hours as one file, with one hold each minute."""
    minute_count, sizes_mb = 30 if context.is_quick else 480, []
    video = repeat_video(_render_visit(context, 60), 60 * minute_count)
    with _start_station(context.scratch, video, _UNTHROTTLED) as station:
        wait_until(lambda: station.get_camera_states() == ["live"])
        while (camera := station.get_health()["cameras"][0])["state"] != "ended":
            if camera["frames"] > 15 * 60 * _VISIT_FPS:
                sizes_mb.append(sum(process.memory_info().rss for process in _list_processes(station)) / 1e6)
            time.sleep(1)
        hold_count = len(station.local.get("/api/holds?limit=1000").json())
    return (
        f"{min(sizes_mb):.0f} to {max(sizes_mb):.0f} MB for all processes after the first 15 minutes; "
        f"{hold_count} of {minute_count} holds; {camera['restarts']} restarts"
    )


def measure_idle_cpu(context: Context) -> str:
    """Play an empty room with sensor noise, with one viewer."""
    room, rng, duration_s = Scene([], (640, 480)).render(0), np.random.default_rng(0), 2 if context.is_quick else 30
    frames = ((index / 30, (room + rng.normal(0, 3, room.shape)).clip(0, 255).astype(np.uint8)) for index in range(30))
    write_video(context.scratch / "room.mp4", frames, (640, 480))
    video = repeat_video(context.scratch / "room.mp4", 80)
    with _start_station(context.scratch, video) as station:
        wait_until(lambda: station.get_camera_states() == ["live"])
        time.sleep(2)  # start-up must not count
        processes = _list_processes(station)
        start_s, start_cpu_s = time.monotonic(), sum_cpu_s(processes)
        next(None for _ in station.iter_events() if time.monotonic() - start_s > duration_s)
        total_load = (sum_cpu_s(processes) - start_cpu_s) / (time.monotonic() - start_s)
    with open_live(str(video)) as source:
        start_cpu_s = time.process_time()
        frame_count = sum(1 for _ in islice(source, 10 * duration_s))
        decoding_load = 30 * (time.process_time() - start_cpu_s) / frame_count
    return f"{total_load:.1%} of a core, of which decoding is {decoding_load:.1%}"


def compare_throttled_holds(context: Context) -> str:
    """Compare the station's hold times at 8 poses a second with those of `analyze`."""
    errors_s, unmatched_count = [], 0
    for index, clip in enumerate(context.limit_items(list_videos(context.clips))):
        with _start_station(context.scratch / str(index), clip, options="pose_rate = 8") as station:
            wait_until(lambda: station.get_camera_states() == ["ended"], 600)
            time.sleep(0.3)
            rows = station.get_holds()
        for hold in analyze(clip):
            matches = [r for r in rows if r["label"] == hold.label and r["start"] < hold.end and r["end"] > hold.start]
            errors_s += [row["duration"] - hold.duration for row in matches[:1]]
            unmatched_count += not matches
            rows = [row for row in rows if row not in matches[:1]]
        unmatched_count += len(rows)
    differences = ", ".join(f"{error_s:+.2f}" for error_s in sorted(errors_s))
    return f"hold times differ from `analyze`'s by {differences} s; {unmatched_count} holds are found by only one"


def take_station_figures(context: Context) -> Figure:
    rows = [
        ("an empty room with sensor noise, 640x480 at 30 fps, one viewer", measure_idle_cpu(context)),
        ("the demo clip at 8 poses a second", compare_throttled_holds(replace(context, clips=None))),
    ]
    return Figure("One run of `poseclock serve` on rendered footage.", format_table(("Trial", "Result"), rows))


async def _receive_frame_ages_s(url: str, duration_s: float) -> list[float]:
    """Return the age of each frame when its `live` event is received."""
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
    writer.write(b"GET /api/events HTTP/1.0\r\nHost: localhost\r\n\r\n")
    ages_s, previous_s = [], 0.0
    with suppress(TimeoutError):
        async with asyncio.timeout(duration_s):
            while line := await reader.readline():
                if line.startswith(b'data: {"time"'):
                    live = json.loads(line[6:])
                    arrival_s = live["time"] - live["zones"][0].get("age_s", live["time"])
                    if arrival_s > previous_s + 0.005:
                        ages_s += [time.time() - arrival_s] if previous_s else []
                        previous_s = arrival_s
    writer.close()
    return ages_s


# Records the age of each frame when its `live` event has been drawn.
_RECORD_AGES = """window.ages = [];
const listen = EventSource.prototype.addEventListener;
let last = 0;
EventSource.prototype.addEventListener = function (kind, handler) {
  listen.call(this, kind, (event) => {
    handler(event);
    const { time, zones } = JSON.parse(event.data), arrived = time - zones?.[0].age_s;
    if (kind !== "live" || !(arrived > last + 0.005)) return;
    if (last) requestAnimationFrame(() => setTimeout(() => ages.push(Date.now() / 1000 - arrived)));
    last = arrived;
  });
};"""


def measure_viewer_latency(context: Context) -> str:
    """Compare 2 viewers with 50. One is the TV page in Chromium, and the rest are sockets. One never reads."""

    async def gather_ages_s(url: str, viewer_count: int) -> list[list[float]]:
        return await asyncio.gather(*(_receive_frame_ages_s(url, 16.1) for _ in range(viewer_count)))

    def watch_station(station: Any, viewer_count: int) -> str:
        before = station.get_health()["cameras"][0]
        with ThreadPoolExecutor(1) as pool:  # Playwright owns this thread's event loop
            ages_s = np.concatenate(pool.submit(asyncio.run, gather_ages_s(station.url, viewer_count)).result())
        used, dropped = (station.get_health()["cameras"][0][key] - before[key] for key in ("frames", "dropped"))
        return f"{1000 * np.percentile(ages_s, 90):.0f} ms to a socket, {used} frames used and {dropped} dropped"

    with (
        _start_station(context.scratch, DEMO, "loop = true") as station,
        phone_support.open_phone_page(
            viewport={"width": 1280, "height": 720}, device_scale_factor=1, is_mobile=False
        ) as page,
        socket.socket() as stalled_client,
    ):
        wait_until(lambda: station.get_camera_states() == ["live"])
        page.add_init_script(_RECORD_AGES)
        page.goto(station.url)
        baseline = watch_station(station, 1)
        stalled_client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled_client.connect(("127.0.0.1", urlsplit(station.url).port))
        stalled_client.sendall(b"GET /api/events HTTP/1.0\r\nHost: localhost\r\n\r\n")
        page.evaluate("() => { ages.length = 0 }")
        loaded = watch_station(station, 48)
        screen_ms = 1000 * np.percentile(page.evaluate("() => ages"), 90)
    return f"p90 with 50 viewers: {screen_ms:.0f} ms to the screen, {loaded}. With 2: {baseline}"


def measure_large_database(context: Context) -> str:
    """Time requests on a million holds over five years, by 500 athletes, one of whom has a third of them."""
    with closing(Database(context.scratch / "data")) as database:
        fill_database(
            database, 10**4 if context.is_quick else 10**6, [f"Athlete {index}" for index in range(500)], 5 * 365
        )
    paths = (
        "/ /phone /owner /api/health /metrics /api/athletes /api/events /api/holds /api/holds?limit=1000 "
        "/api/holds?before=500 /api/holds?label=maltese /api/holds?athlete_id=1&label=maltese /api/holds?athlete_id=7 "
        "/api/holds?athlete_id=1&label=planche&before=9000 /api/athletes/1/records /api/holds.csv?athlete_id=7 "
        "/api/athletes/1/progress?label=planche /api/athletes/7/progress?label=planche"
    )
    with _start_station(context.scratch, _render_visit(context)) as station:
        wait_until(lambda: station.get_camera_states() == ["ended"])

        def time_request_ms(method: str, path: str, **options: Any) -> float:
            start_s = time.perf_counter()
            with station.owner.stream(method, path, **options) as response:
                _ = next(response.raise_for_status().iter_bytes()) if "events" in path else response.read()
            return 1000 * (time.perf_counter() - start_s)

        times_ms = {path: max(time_request_ms("GET", path) for _ in range(3)) for path in paths.split()}
        times_ms["correcting a hold"] = time_request_ms("PATCH", f"/api/holds/{5:032x}", json={"duration": 2})
        times_ms["deleting a hold"] = time_request_ms("DELETE", f"/api/holds/{5:032x}")
        bulk_times_ms = {
            "removing an athlete": time_request_ms("DELETE", "/api/owner/athletes/9"),
            "a backup": time_request_ms("GET", "/api/owner/backup"),
            "the CSV of a third of the holds": time_request_ms("GET", "/api/holds.csv?athlete_id=1"),
        }
    slowest = sorted(times_ms.items(), key=lambda item: -item[1])[:3]
    return "the slowest: " + ", ".join(f"{name} {ms:.0f} ms" for name, ms in (*slowest, *bulk_times_ms.items()))
