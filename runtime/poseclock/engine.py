"""The user's settings, and the models that they load."""

import math
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from poseclock.classification.classifier import Classifier
from poseclock.config import PipelineConfig
from poseclock.errors import PoseclockError, get_first_line
from poseclock.formats.bundle import DEFAULT_MODEL, load_bundle
from poseclock.pose.backend import PoseBackend
from poseclock.pose.blazepose import BlazePose
from poseclock.pose.store import DownloadProgress, load_models
from poseclock.sampling.motion import MotionEstimator
from poseclock.sampling.sampler import SamplingOptions
from poseclock.sources.frame_rate import check_frame_rate
from poseclock.types import Zone

MIN_HOLD_S = 0.5
MAX_SLOW_MOTION = 1000
MAX_SAMPLE_INTERVAL_S = 0.5  # twice this, in a steady hold, must stay below the maximum track age


@dataclass(frozen=True)
class Settings:
    """Each field is the command-line option of the same name."""

    model: str | Path = DEFAULT_MODEL
    zone: Zone = field(default_factory=Zone)
    min_hold: float = MIN_HOLD_S
    every_frame: bool = False
    threads: int = 1
    backend: Literal["litert", "mediapipe"] = "litert"
    pose_models: str | Path | None = None
    openpose_fps: float | None = None
    openpose_size: tuple[int, int] | None = None
    classifier: str | None = None
    slow_motion: float | None = None
    frame_rate: float | None = None
    sample_interval: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.zone, Zone):
            try:
                x0, y0, x1, y1 = map(float, self.zone)
            except (TypeError, ValueError) as error:
                raise PoseclockError(f"zone must be four fractions, as (0, 0, 0.5, 1), got {self.zone!r}") from error
            object.__setattr__(self, "zone", Zone(x0, y0, x1, y1))
        if not (math.isfinite(self.min_hold) and self.min_hold >= 0):
            raise PoseclockError(f"min_hold must be 0 seconds or more, got {self.min_hold}")
        if self.slow_motion is not None and not 1 <= self.slow_motion <= MAX_SLOW_MOTION:
            raise PoseclockError(f"slow_motion must be between 1 and {MAX_SLOW_MOTION}, got {self.slow_motion}")
        if self.threads < 1:
            raise PoseclockError(f"threads must be 1 or more, got {self.threads}")
        if self.sample_interval is not None and not 0 < self.sample_interval <= MAX_SAMPLE_INTERVAL_S:
            raise PoseclockError(
                f"sample_interval must be above 0 and at most {MAX_SAMPLE_INTERVAL_S} s, got {self.sample_interval}"
            )
        check_frame_rate(self.frame_rate)
        check_frame_rate(self.openpose_fps)
        if self.backend not in ("litert", "mediapipe"):
            raise PoseclockError(f"backend must be litert or mediapipe, got {self.backend!r}")


class Engine:
    """Loads the models once, and serves any number of streams, from one thread at a time."""

    def __init__(self, settings: Settings | None = None, config: PipelineConfig | None = None) -> None:
        self.settings = settings or Settings()
        self.bundle = load_bundle(self.settings.model, self.settings.classifier)
        self.classifier = Classifier(self.bundle)
        self.config = config or PipelineConfig()
        self.motion = MotionEstimator(self.config.motion)
        self.backend: PoseBackend | None = None

    @property
    def sampling_options(self) -> SamplingOptions:
        settings = self.settings
        return SamplingOptions(settings.sample_interval or self.bundle.look_s, settings.min_hold, settings.every_frame)

    def with_settings(self, **changes: Any) -> "Engine":
        """Return an engine with changed settings. It shares each loaded model that the changes do not affect."""
        other = copy(self)
        old, new = self.settings, replace(self.settings, **changes)
        if (new.model, new.classifier) != (old.model, old.classifier):
            other = Engine(new, self.config)
        is_same_backend = (new.backend, new.pose_models, new.threads) == (old.backend, old.pose_models, old.threads)
        other.settings, other.backend = new, self.backend if is_same_backend else None
        return other

    def load_backend(self, progress: DownloadProgress | None = None) -> PoseBackend:
        """Return the pose back end, and load it on the first call. A stream of poses never calls this."""
        if self.bundle.skeleton != "blazepose":
            raise PoseclockError(f"{self.bundle.path}: this model takes OpenPose's output, and not videos or photos")
        if self.backend is None and self.settings.backend == "mediapipe":
            from poseclock.pose.mediapipe_backend import StockMediaPipe

            self.backend = StockMediaPipe()
        if self.backend is None:
            source = self.settings.pose_models
            detector, landmarks = load_models(Path(source) if source else None, progress)
            try:
                self.backend = BlazePose(detector, landmarks, self.settings.threads)
            except (ValueError, RuntimeError) as error:
                raise PoseclockError(
                    f"{source or 'the pose models'}: LiteRT refuses: {get_first_line(error)}"
                ) from error
        return self.backend
