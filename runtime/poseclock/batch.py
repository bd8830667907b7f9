"""Analyzing many files concurrently. LiteRT and FFmpeg release the GIL, so threads are sufficient."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Self

from poseclock.analysis import Analysis, Progress, Segmenter, analyze_file
from poseclock.engine import Engine
from poseclock.formats.openpose import Keypoints
from poseclock.workers import count_cpus

_FILES_PER_WORKER = 8  # fewer files do not amortize loading a worker's models
_MAX_WORKERS = 4  # each uses about 200 MB
_QUEUED_FILES_PER_WORKER = 4  # so that one long file does not leave the other workers idle
_POLL_S = 0.2


@dataclass
class _Job:
    path: str | Path
    progress: tuple[float, float | None] = (0.0, None)


class Batch:
    """Analyzes `media_paths` ahead of the caller, who must request the results in the same order."""

    def __init__(self, media_paths: Sequence[str | Path], engine: Engine, segmenter: Segmenter, record: bool) -> None:
        settings = engine.settings
        worker_count = min(count_cpus() // settings.threads, len(media_paths) // _FILES_PER_WORKER, _MAX_WORKERS)
        self._worker_count = worker_count if worker_count > 1 and settings.backend == "litert" else 0
        self._engine = engine
        self._analyze = partial(analyze_file, segmenter=segmenter, record=record)
        self._pending_paths = deque(media_paths if self._worker_count else ())
        self._started: deque[tuple[_Job, Future[Analysis]]] = deque()
        self._pool = ThreadPoolExecutor(max(worker_count, 1))
        self._stopped = threading.Event()
        self._engines: SimpleQueue[Engine] = SimpleQueue()
        for _ in range(self._worker_count):
            self._engines.put(worker_engine := Engine(settings))
            worker_engine.load_backend()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped.set()
        self._pool.shutdown(cancel_futures=True)

    def get_analysis(self, source: str | Path | Keypoints, progress: Progress) -> Analysis:
        while self._pending_paths and len(self._started) < _QUEUED_FILES_PER_WORKER * self._worker_count:
            job = _Job(self._pending_paths.popleft())
            self._started.append((job, self._pool.submit(self._run_job, job)))
        if not self._started or self._started[0][0].path != source:
            return self._analyze(source, self._engine, progress=progress)
        job, future = self._started.popleft()
        while wait([future], _POLL_S).not_done:
            progress(*job.progress)
        return future.result()

    def _run_job(self, job: _Job) -> Analysis:
        def record_progress(done_s: float, total_s: float | None) -> None:
            if self._stopped.is_set():
                raise CancelledError
            job.progress = done_s, total_s

        engine = self._engines.get()
        try:
            return self._analyze(job.path, engine, progress=record_progress)
        finally:
            self._engines.put(engine)
