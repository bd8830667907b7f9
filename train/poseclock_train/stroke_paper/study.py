"""Trains each run on each fold. Finished results are stored, so that an interrupted study resumes."""

import json
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from poseclock.formats.files import make_directory, write_atomically
from poseclock_train.data.extraction import ProgressCallback
from poseclock_train.network import Tensor
from poseclock_train.stroke_paper import network
from poseclock_train.stroke_paper.actions import Action, Experiment
from poseclock_train.stroke_paper.comparison import FoldResult
from poseclock_train.stroke_paper.inputs import InputCache
from poseclock_train.stroke_paper.presets import RUNS, compute_result_key

_BATCH_SIZE = 10
_TIMING_REPEATS = 5


@dataclass(frozen=True)
class Study:
    experiment: Experiment
    inputs: InputCache
    epochs: int
    seed: int
    output_directory: Path

    def load_or_train(self, run_index: int, fold_index: int, progress: ProgressCallback) -> FoldResult:
        """Return the stored result, or train and store it. `run_index` and `fold_index` start at 0."""
        training, test = self.experiment.folds[fold_index]
        to_submit = self.experiment.to_submit if fold_index == 0 else []
        split_contents = [
            [(self.inputs.get_path(action).name, action.label) for action in split]
            for split in (training, test, to_submit)
        ]
        key = compute_result_key(split_contents, RUNS[run_index], self.inputs.size, self.epochs, self.seed)
        result_path = self.output_directory / "runs" / f"{run_index + 1}-{fold_index + 1}-{key[:16]}.json"
        if result_path.exists():
            return FoldResult.from_dict(json.loads(result_path.read_text("utf-8")))

        title = f"Run {run_index + 1} of {len(RUNS)}, fold {fold_index + 1} of {len(self.experiment.folds)}"
        keras.backend.clear_session()
        keras.utils.set_random_seed(self.seed)
        model = network.build_model(self.inputs.size, RUNS[run_index], len(self.experiment.classes), self.inputs.flow)
        loss = self._fit_model(model, run_index, training, lambda epoch: progress(epoch, self.epochs, title))
        logits = tf.function(model, autograph=False)

        def predict_classes(actions: Sequence[Action]) -> list[str]:
            return [
                self.experiment.classes[int(np.argmax(logits(self.inputs.load_batch([action], RUNS[run_index]))))]
                for action in actions
            ]

        predicted, submitted, timing_batch, times_s = (
            predict_classes(test),
            predict_classes(to_submit),
            self.inputs.load_batch(test[:1], RUNS[run_index]),
            [],
        )
        for _ in range(_TIMING_REPEATS):
            started = time.perf_counter(), time.process_time()
            logits(timing_batch)
            times_s.append((time.perf_counter() - started[0], time.process_time() - started[1]))
        latency_s, cpu_s = map(statistics.median, zip(*times_s, strict=True))
        result = FoldResult(predicted, submitted, loss, model.count_params(), latency_s, cpu_s)
        make_directory(result_path.parent)
        if fold_index == 0:
            with write_atomically(self.output_directory / f"run{run_index + 1}.keras") as temporary_path:
                model.save(temporary_path)
        with write_atomically(result_path) as temporary_path:
            temporary_path.write_text(json.dumps(result.to_dict()), "utf-8")
        return result

    def _fit_model(
        self, model: keras.Model, run_index: int, actions: Sequence[Action], on_epoch: Callable[[int], None]
    ) -> float:
        """Train without augmentation or validation, as in the paper, and return the loss of the last epoch."""
        optimizer, rng = network.create_optimizer(self.inputs.size), np.random.default_rng(self.seed)
        optimizer.build(model.trainable_variables)
        targets = np.array([self.experiment.classes.index(str(action.label)) for action in actions])

        def train_step(batch: dict[str, Tensor], labels: Tensor) -> Tensor:
            with tf.GradientTape() as tape:
                loss = keras.ops.mean(keras.ops.sparse_categorical_crossentropy(labels, model(batch), from_logits=True))
            optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
            return loss

        step, losses = tf.function(train_step, autograph=False), list[float]()
        for epoch in range(self.epochs):
            on_epoch(epoch)
            # The last batch is padded from the first, so that all batches have the same shape.
            order = np.resize(rng.permutation(len(actions)), (-(-len(actions) // _BATCH_SIZE), _BATCH_SIZE))
            losses = [
                float(step(self.inputs.load_batch([actions[row] for row in rows], RUNS[run_index]), targets[rows]))
                for rows in order
            ]
        return statistics.mean(losses)
