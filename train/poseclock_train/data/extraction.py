"""Extraction of pose files from videos and photos, on every core or on a Dask cluster."""

import hashlib
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np

from poseclock.analysis import analyze_file
from poseclock.config import SamplerConfig
from poseclock.engine import Engine, Settings
from poseclock.errors import MissingExtraError, PoseclockError, SourceError
from poseclock.formats.bundle import DEFAULT_MODEL, STROKE_MODEL
from poseclock.formats.files import hash_file, make_directory
from poseclock.pose.store import load_models
from poseclock.workers import count_cpus, initialize_worker, start_resource_tracker
from poseclock_train.data.pose_files import FORMAT, SUFFIX, Recording, read_recording, write_recording

ProgressCallback = Callable[[float, float, str], None]  # the completed amount, the total, and a description

CONNECT_TIMEOUT_S = 10
_PROGRESS_INTERVAL_S = 0.25
_CACHE_KEY_LENGTH = 20

# Worker state: each thread's engine, and the shared memory in which a local process reports each job's progress.
_thread_state = threading.local()
_engine_lock = threading.Lock()
_completed_fractions: MutableSequence[float] | None = None


@dataclass(frozen=True)
class ExtractionResult:
    source: Path
    sha256: str
    pose_file: Path
    was_cached: bool
    warnings: Sequence[str] = ()  # empty for a cached file


@dataclass(frozen=True)
class Extractor:
    output_directory: Path
    settings: Settings = field(default_factory=Settings)
    worker_count: int | None = None  # one for each core by default
    scheduler_address: str | None = None
    strokes: bool = False  # sample every person in every frame, without pose validation

    def extract(self, sources: Sequence[Path], progress: ProgressCallback) -> Iterator[ExtractionResult | SourceError]:
        """Yield each source's result when it is ready. Writes are atomic, so an interrupted run can resume."""
        make_directory(self.output_directory)
        # A short interval samples every person often, and not only those in a known skill.
        model, interval_s = (STROKE_MODEL, None) if self.strokes else (DEFAULT_MODEL, SamplerConfig.min_interval_s)
        settings = replace(
            self.settings, model=model, every_frame=True, min_hold=0, threads=1, sample_interval=interval_s
        )
        pose_models = settings.backend, _hash_pose_models(settings)
        parameters = (FORMAT, version("poseclock"), model, settings.zone, settings.frame_rate, *pose_models)
        paths_by_key = {path.stem[-_CACHE_KEY_LENGTH:]: path for path in self.output_directory.glob(f"*{SUFFIX}")}
        jobs_by_key: dict[str, list[ExtractionResult]] = {}
        for index, source in enumerate(sources):
            progress(index, len(sources), "Checking the pose files")
            try:
                sha256 = hash_file(source)
            except SourceError as error:
                yield error
                continue
            key = hashlib.sha256(repr((sha256, parameters)).encode()).hexdigest()[:_CACHE_KEY_LENGTH]
            if key in paths_by_key and _is_valid_pose_file(paths_by_key[key]):
                yield ExtractionResult(source, sha256, paths_by_key[key], was_cached=True)
            else:
                target = paths_by_key.setdefault(key, self.output_directory / f"{source.stem[:40]}-{key}{SUFFIX}")
                jobs_by_key.setdefault(key, []).append(ExtractionResult(source, sha256, target, was_cached=False))
        if jobs_by_key:
            yield from self._run_jobs(list(jobs_by_key.values()), settings, progress)

    def _run_jobs(
        self, jobs: list[list[ExtractionResult]], settings: Settings, progress: ProgressCallback
    ) -> Iterator[ExtractionResult | SourceError]:
        """Run the largest jobs first, to balance the workers. A job is the list of identical copies of one file."""
        jobs.sort(key=lambda job: -job[0].source.stat().st_size)
        sizes = np.array([job[0].source.stat().st_size + 1 for job in jobs], float)
        fractions: MutableSequence[float] = multiprocessing.RawArray("d", len(jobs))
        worker_count, address = min(self.worker_count or count_cpus(), len(jobs)), self.scheduler_address
        with _connect_to_cluster(address) if address else start_local_workers(worker_count, fractions) as executor:
            pending = {
                executor.submit(record_poses, job[0].source.absolute(), job[0].sha256, settings, index): index
                for index, job in enumerate(jobs)
            }
            completed: SimpleQueue[Future[Recording]] = SimpleQueue()
            for future in pending:
                future.add_done_callback(completed.put)
            while pending:
                progress(float(np.asarray(fractions) @ sizes), float(sizes.sum()), "Extracting poses")
                try:
                    future = completed.get(timeout=_PROGRESS_INTERVAL_S)
                except Empty:
                    continue
                fractions[index := pending.pop(future)] = 1
                try:
                    write_recording(recording := future.result(), jobs[index][0].pose_file)
                except SourceError as error:
                    yield from (SourceError(str(copy.source), error.cause) for copy in jobs[index])
                else:
                    yield from (replace(copy, warnings=recording.warnings) for copy in jobs[index])


def record_poses(source: Path, sha256: str, settings: Settings, job_index: int) -> Recording:
    """Return every pose in `source`. This runs in a worker, which may be on another machine."""
    if not os.path.isfile(source) or hash_file(source) != sha256:
        raise SourceError(str(source), "the worker has no identical file at this path; a cluster needs shared storage")
    if getattr(_thread_state, "engine", None) is None or _thread_state.engine.settings != settings:
        with _engine_lock:  # loading briefly redirects standard error for the whole process
            engine = Engine(settings)
            engine.load_backend()
        _thread_state.engine = engine

    def report_progress(completed_s: float, total_s: float | None) -> None:
        if _completed_fractions is not None and total_s:
            _completed_fractions[job_index] = min(completed_s / total_s, 1)

    return Recording.from_analysis(analyze_file(source, _thread_state.engine, record=True, progress=report_progress))


def _hash_pose_models(settings: Settings) -> str:
    return hashlib.sha256(b"".join(load_models(Path(settings.pose_models)))).hexdigest() if settings.pose_models else ""


def _is_valid_pose_file(path: Path) -> bool:
    with suppress(PoseclockError):
        return bool(read_recording(path))
    return False


@contextmanager
def start_local_workers(
    worker_count: int, completed_fractions: MutableSequence[float] | None = None
) -> Iterator[Executor]:
    """Start a process pool, and terminate its processes on exit."""
    start_resource_tracker()
    earlier_children, context = multiprocessing.active_children(), multiprocessing.get_context("spawn")
    executor = ProcessPoolExecutor(worker_count, context, _initialize_worker, (completed_fractions,))
    try:
        yield executor
    except BrokenExecutor as error:
        raise PoseclockError("a worker died, perhaps out of memory; run again with fewer --workers") from error
    finally:
        for process in {*multiprocessing.active_children()} - {*earlier_children}:
            process.terminate()
        executor.shutdown(cancel_futures=True)


def _initialize_worker(completed_fractions: MutableSequence[float] | None) -> None:
    global _completed_fractions
    _completed_fractions = completed_fractions
    initialize_worker()


@contextmanager
def _connect_to_cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise MissingExtraError("--scheduler", "cluster") from error
    connection: Future[Client] = Future()

    def connect_client() -> None:
        try:
            connection.set_result(Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False))
        except Exception as error:
            connection.set_exception(error)

    # Dask's timeout does not cover a port that accepts the connection and sends nothing.
    threading.Thread(target=connect_client, daemon=True).start()
    try:
        client = connection.result(CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise PoseclockError(f"{address}: no Dask scheduler answers at this address") from error
    with client:
        try:
            client.wait_for_workers(1, CONNECT_TIMEOUT_S)
            client.run(version, "poseclock")
        except TimeoutError as error:
            raise PoseclockError(f"{address}: the cluster has no workers") from error
        except ImportError as error:
            raise PoseclockError(f"{address}: a worker does not have poseclock installed") from error
        try:
            yield client.get_executor(pure=False)
        except (KilledWorker, CancelledError, OSError) as error:
            raise PoseclockError(f"{address}: the cluster stopped or lost its workers; run again to resume") from error
