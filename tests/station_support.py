"""A real station in a subprocess, and the servers and fake camera that it connects to."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np

POSECLOCK = str(Path(sys.executable).with_name("poseclock"))


def wait_until(condition, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while time.monotonic() < deadline_s:
        with suppress(httpx.TransportError, ConnectionError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise AssertionError(f"the condition was not met within {timeout_s} s")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def run_server(command, port, **options):
    with subprocess.Popen(
        [*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as process:
        try:
            wait_until(lambda: socket.create_connection(("127.0.0.1", port)).close() is None)
            yield process
        finally:
            process.kill()


class StationProcess:
    """`local` is a loopback client, `visitor` a network client with no key; `gym` and `owner` send their keys."""

    def __init__(self, directory, *arguments, config=None, env=None, command=(POSECLOCK,)):
        if config is not None:
            (directory / "station.toml").write_text(config)
            arguments = (*arguments, "--config", directory / "station.toml")
        for option, default in (("--port", 0), ("--data", directory / "data")):
            if option not in arguments:
                arguments = (*arguments, option, default)
        command, environment = [*map(str, (*command, "serve", *arguments))], {**os.environ, **(env or {})}
        self.process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=environment,
        )
        self.log = []
        self._log_reader = threading.Thread(target=lambda: self.log.extend(self.process.stderr), daemon=True)
        self._log_reader.start()
        if "NOTIFY_SOCKET" in environment:  # under systemd, `serve` prints no links
            wait_until(lambda: self.log)
            lines = [
                *map(str.split, subprocess.check_output([*command, "--links"], env=environment, text=True).splitlines())
            ]
        else:
            lines = [self.process.stdout.readline().split() for _ in range(3)]
        assert all(lines), self.stop()
        self.links = {title[:-1].lower(): link for title, link in lines}
        self.url = self.links["tv"].partition("/?")[0]
        self.keys = {role: self.links[page].partition("key=")[2] for role, page in (("gym", "tv"), ("owner", "owner"))}
        self.local, self.visitor = self.create_client(), self.create_client(Host="gym.example")
        self.gym, self.owner = (
            self.create_client(Host="gym.example", Authorization=f"Bearer {key}") for key in self.keys.values()
        )

    def create_client(self, **headers):
        return httpx.Client(base_url=self.url, headers=headers, timeout=30, trust_env=False, verify=False)

    def add_athlete(self, name):
        account = self.local.post("/api/athletes", json={"name": name}).raise_for_status().json()
        return account["id"], self.create_client(**{"X-Athlete-Token": account["token"]})

    def get_holds(self):
        return self.local.get("/api/holds").json()[::-1]

    def get_health(self):
        return self.local.get("/api/health").json()

    def get_camera_states(self):
        return [camera["state"] for camera in self.get_health()["cameras"]]

    def iter_events(self, client=None):
        with (client or self.local).stream("GET", "/api/events") as response:
            lines = filter(None, response.iter_lines())
            for kind, data in zip(lines, lines, strict=False):
                yield kind.removeprefix("event: "), json.loads(data.removeprefix("data: "))

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
        self._log_reader.join(5)
        return "".join(self.log)

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        log = self.stop()
        print(log)
        assert error_type or "Traceback" not in log


def fill_database(database, hold_count, names, day_count=200, seed=0):
    """Insert random holds for the athletes in `names`, the last six of them now. The first athlete has a third."""
    rng, labels = np.random.default_rng(seed), ["planche", "front_lever", "l_sit", "handstand", "iron_cross"]
    times = np.sort(time.time() - rng.uniform(0, day_count * 86_400, hold_count))
    times[-6:] = time.time()
    durations = (rng.uniform(1, 3, hold_count) * np.linspace(1, 4, hold_count)).round(3)
    athletes = np.where(rng.random(hold_count) < 1 / 3, 1, rng.integers(1, len(names) + 1, hold_count))
    columns = zip(
        times.tolist(), athletes.tolist(), rng.choice(labels, hold_count).tolist(), durations.tolist(), strict=True
    )
    with database.open_transaction() as connection:
        connection.execute("PRAGMA cache_size = -400000")
        connection.executemany(
            "INSERT INTO athletes (name, folded) VALUES (?, ?)", ((name, name.casefold()) for name in names)
        )
        connection.executemany(
            'INSERT INTO holds (id, time, day, camera, zone, athlete_id, label, start, "end", duration, confidence, '
            "track) VALUES (?1, ?2, date(?2, 'unixepoch', 'localtime'), 'Camera', 'Camera', ?3, ?4, 0, ?5, ?5, 0.9, 0)",
            ((f"{number:032x}", *row) for number, row in enumerate(columns)),
        )


def zero_table_page(path, table="holds", *, leaf_index=None):
    """Overwrite the root page of `table` with zeros, or one of the root's children. The WAL must be empty."""
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
        (page_number,) = connection.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [table]).fetchone()
        (page_bytes,) = connection.execute("PRAGMA page_size").fetchone()
    with path.open("r+b") as file:
        if leaf_index is not None:
            file.seek((page_number - 1) * page_bytes)
            root = file.read(page_bytes)
            cell_offset = int.from_bytes(root[12 + 2 * leaf_index :][:2])
            page_number = int.from_bytes(root[cell_offset:][:4])
        file.seek((page_number - 1) * page_bytes)
        file.write(bytes(page_bytes))
