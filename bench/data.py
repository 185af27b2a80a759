"""Seeded data that does not repeat."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MEDIA = Path("/usr/share/tuxpaint/stamps")
PAYLOAD_BYTES = 100_000


def hex_strings(rng: np.random.Generator, count: int, length: int) -> pa.Array:
    letters = np.frombuffer(b"0123456789abcdef", np.uint8)[
        rng.integers(0, 16, count * length, np.uint8)
    ]
    offsets = np.arange(count + 1, dtype=np.int32) * length
    return pa.Array.from_buffers(
        pa.string(), count, [None, pa.py_buffer(offsets), pa.py_buffer(letters)]
    )


def sentences(rng: np.random.Generator, count: int) -> pa.Array:
    """4 to 12 words each, drawn from 20,000 with the skew of natural text."""
    vocabulary = np.random.default_rng(0)
    words = pa.array(
        bytes(vocabulary.integers(97, 123, size, np.uint8)).decode()
        for size in vocabulary.integers(2, 10, 20_000)
    )
    offsets = np.concatenate([[0], np.cumsum(rng.integers(4, 13, count))]).astype(np.int32)
    chosen = (len(words) ** rng.random(offsets[-1])).astype(np.int32) - 1
    return pc.binary_join(pa.ListArray.from_arrays(offsets, words.take(chosen)), " ")


def vectors(matrix: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


def mixed_rows(count: int, seed: int = 1) -> pa.Table:
    """About 180 bytes a row. The ids ascend, with random gaps."""
    rng = np.random.default_rng(seed)
    start = 1_700_000_000_000_000
    return pa.table(
        {
            "id": np.cumsum(rng.integers(1, 20, count)),
            "time": pa.array(start + np.cumsum(rng.integers(0, 10**6, count)), pa.timestamp("us")),
            "label": pa.array([f"class-{i}" for i in range(50)]).take(rng.integers(0, 50, count)),
            "score": rng.random(count),
            "views": pa.array(
                rng.integers(0, 10**5, count, np.int32), mask=rng.random(count) < 0.1
            ),
            "flag": rng.random(count) < 0.3,
            "digest": hex_strings(rng, count, 16),
            "caption": sentences(rng, count),
            "embedding": vectors(rng.standard_normal((count, 16), np.float32)),
        }
    )


def payloads(count: int, seed: int = 1) -> pa.Array:
    noise = pa.py_buffer(np.random.default_rng(seed).bytes(count * PAYLOAD_BYTES))
    offsets = pa.py_buffer(np.arange(count + 1) * PAYLOAD_BYTES)
    return pa.Array.from_buffers(pa.large_binary(), count, [None, offsets, noise])
