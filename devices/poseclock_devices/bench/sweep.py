"""Choose the settings that `--sweep` tries, and select the best trial."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec

from poseclock.engine import Settings
from poseclock.formats.bundle import load_bundle
from poseclock_devices.bench.metric_names import MASF1_TOLERANCE
from poseclock_devices.bench.plan import Footage, Plan
from poseclock_devices.bench.result import Trial

_CPU_TOLERANCE_RATIO = 1.1  # with one round for each trial, a smaller ratio cannot be told from noise


def generate_settings(plan: Plan, core_count: int, warnings: list[str]) -> Iterator[Settings]:
    """Yield the alternatives to `plan.settings`, and append to `warnings` for each classifier that cannot run.

    Every pose model is tried with every thread count. The classifier is independent of both, so each is tried once.
    """
    base = plan.settings
    thread_counts = sorted({base.threads, core_count, *(2**power for power in range(core_count.bit_length()))})
    for pose_models in (base.pose_models, *plan.other_pose_models):
        for threads in thread_counts:
            if (settings := replace(base, pose_models=pose_models, threads=threads, backend="litert")) != base:
                yield settings
    bundle = load_bundle(base.model, base.classifier)
    for name in bundle.classifier_names:
        if name.endswith(".onnx") and not find_spec("onnxruntime"):
            warnings.append(f"{name} was not tried, since the onnx extra is not installed.")
        elif name != bundle.classifier_name:
            yield replace(base, classifier=name)
    if plan.mediapipe and base.backend != "mediapipe":
        yield replace(base, backend="mediapipe", pose_models=None)


def select_best_trial(trials: Sequence[Trial], fps: float, footage: Footage) -> int | None:
    """Return the index of the best trial that reaches `fps`, or None if none does.

    Trials are ranked by accuracy, then by CPU use, and then by their order.
    """
    candidates = [trial for trial in trials if trial.options is not None and trial.figures["fps"] >= fps]
    if not candidates:
        return None
    if footage.is_rendered or not footage.is_labelled:  # it cannot show that another pose model is as good on people
        model = trials[0].option_values.get("--pose-models")
        candidates = [trial for trial in candidates if trial.option_values.get("--pose-models") == model] or candidates
    max_masf1 = max(trial.figures.get("masf1", 0) for trial in candidates)
    candidates = [trial for trial in candidates if trial.figures.get("masf1", 0) >= max_masf1 - MASF1_TOLERANCE]
    max_cpu_percent = _CPU_TOLERANCE_RATIO * min(trial.figures["cpu_percent"] for trial in candidates)
    return trials.index(next(trial for trial in candidates if trial.figures["cpu_percent"] <= max_cpu_percent))
