"""The choice of sampler."""

from poseclock.config import SamplerConfig
from poseclock.sampling.live_sampler import LiveSampler
from poseclock.sampling.motion import MotionEstimator
from poseclock.sampling.sampler import FrameSampler, SamplingOptions
from poseclock.sampling.uniform_sampler import UniformSampler
from poseclock.tasks import Task


def create_sampler(
    task: Task, config: SamplerConfig, motion: MotionEstimator, options: SamplingOptions, is_live: bool
) -> FrameSampler:
    sampler_class = UniformSampler if task.sampling == "uniform" else LiveSampler if is_live else FrameSampler
    return sampler_class(config, motion, options)
