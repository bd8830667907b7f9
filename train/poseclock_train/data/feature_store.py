"""The MLP's features and targets in a temporary file, so that memory use does not grow with the example count."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryFile, gettempdir
from typing import IO

import numpy as np
import tensorflow as tf

from poseclock.errors import PoseclockError
from poseclock.types import Floats
from poseclock_train.data.examples import Examples
from poseclock_train.network import FEATURE_COUNT, compute_features

# Rows are read in blocks at random offsets, and the rows of one buffer of blocks are shuffled together.
_ROWS_PER_BLOCK, _BLOCKS_PER_BUFFER = 64, 512


@dataclass(frozen=True)
class FeatureStore:
    """Each row holds the features, then the label targets, then the variant targets."""

    file: IO[bytes]
    row_count: int
    output_count: int
    rng: np.random.Generator

    def create_batches(self, batch_size: int) -> tf.data.Dataset:
        """Return batches of features and targets, reshuffled in each epoch."""
        shapes = tuple(tf.TensorSpec((None, width)) for width in (FEATURE_COUNT, self.output_count))
        batches = tf.data.Dataset.from_generator(self._iter_buffers, output_signature=shapes).rebatch(batch_size)
        return batches.apply(tf.data.experimental.assert_cardinality(-(-self.row_count // batch_size)))

    def _iter_buffers(self) -> Iterator[tuple[Floats, Floats]]:
        rng, width = self.rng.spawn(1)[0], FEATURE_COUNT + self.output_count
        blocks, block_bytes = rng.permutation(-(-self.row_count // _ROWS_PER_BLOCK)), _ROWS_PER_BLOCK * width * 4
        for indices in np.array_split(blocks, -(-len(blocks) // _BLOCKS_PER_BUFFER)):
            content = b"".join(self._read_block(index, block_bytes) for index in indices.tolist())
            rows = rng.permutation(np.frombuffer(content, np.float32).reshape(-1, width))
            yield rows[:, :FEATURE_COUNT], rows[:, FEATURE_COUNT:]

    def _read_block(self, index: int, size_bytes: int) -> bytes:
        self.file.seek(index * size_bytes)
        return self.file.read(size_bytes)


@contextmanager
def store_features(chunks: Iterable[Examples], rng: np.random.Generator) -> Iterator[FeatureStore]:
    """Store the examples' features. Every second one is mirrored, because descriptions and clips give one side only."""
    try:
        with TemporaryFile() as file:
            row_count = 0
            for chunk in chunks:
                for mirrored, half in ((False, chunk[::2]), (True, chunk[1::2])):
                    features = compute_features(half.poses, half.ages_s, mirrored=mirrored)
                    file.write((rows := np.hstack([features, half.targets, half.variants], dtype=np.float32)).data)
                row_count += len(chunk)
            file.flush()
            yield FeatureStore(file, row_count, rows.shape[1] - FEATURE_COUNT, rng.spawn(1)[0])
    except OSError as error:
        raise PoseclockError(f"{gettempdir()}: {error.strerror}; set TMPDIR, or give fewer --examples") from error
