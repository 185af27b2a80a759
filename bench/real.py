"""Real text from Debian's packages, in its natural order, and embeddings of it."""

import gzip
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np


def dictionary_lines() -> list[str]:
    """The lines of dict-gcide that are not blank. A fifth of them only name a source."""
    with gzip.open("/usr/share/dictd/gcide.dict.dz", "rt", encoding="latin-1") as text:
        return [stripped for line in text if (stripped := line.strip())]


def glosses() -> list[str]:
    """The definitions of wordnet-base."""
    files = sorted(Path("/usr/share/wordnet").glob("data.*"))
    lines = (line for file in files for line in file.read_text().splitlines())
    return [line.partition("|")[2].strip() for line in lines if "|" in line]


def kept_file(folder: Path, name: str, write: Callable[[Path], object]) -> Path:
    """A file that is dear to make. It is made once, and kept beside the benchmark's `folder`."""
    path = folder.parent / "kept" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write(unfinished := path.with_name(f"unfinished-{name}"))
        unfinished.rename(path)
    return path


def kept(compute: Callable[[], np.ndarray]) -> Callable[[Path], np.ndarray]:
    """Computes a matrix once, and keeps it with rows of length 1."""

    def write(path: Path) -> None:
        matrix = compute()
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
        np.save(path, matrix)

    return lambda folder: np.load(kept_file(folder, f"{compute.__name__}.npy", write), "r")


@kept
def dictionary_vectors() -> np.ndarray:
    """256 floats for each line: the sum of its tokens' static weights in wordllama."""
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    package = Path(importlib.util.find_spec("wordllama").origin).parent
    (weights,) = load_file(package / "weights/l2_supercat_256.safetensors").values()
    weights = weights.astype(np.float32)
    tokenizer = Tokenizer.from_file(str(package / "tokenizers/l2_supercat_tokenizer_config.json"))
    encoder, lines = tokenizer.compile(), dictionary_lines()
    matrix = np.empty((len(lines), weights.shape[1]), np.float32)
    for first in range(0, len(lines), 4096):
        encoded = encoder.encode_batch(lines[first : first + 4096], add_special_tokens=False)
        for row, tokens in enumerate(encoded, first):
            weights[tokens.ids].sum(axis=0, out=matrix[row])
    return matrix


@kept
def gloss_vectors() -> np.ndarray:
    """384 floats for each gloss, from all-MiniLM-L6-v2 with weights of 8 bits."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession, SessionOptions, disable_telemetry_events
    from tokenizers import Padding, Tokenizer

    disable_telemetry_events()
    name = "Xenova/all-MiniLM-L6-v2"
    options = SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    model = InferenceSession(hf_hub_download(name, "onnx/model_quantized.onnx"), options)
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.padding = Padding()
    encoder, texts = tokenizer.compile(), glosses()
    order = np.argsort([len(encoder.encode(text).ids) for text in texts], kind="stable")
    matrix = np.empty((len(texts), 384), np.float32)
    # Texts of like length share a batch, so that little of it is padding.
    for rows in np.array_split(order, len(texts) // 32):
        encoded = encoder.encode_batch([texts[row] for row in rows])
        ids, mask = (
            np.array([getattr(e, part) for e in encoded], np.int64)
            for part in ("ids", "attention_mask")
        )
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        matrix[rows] = (model.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1)
    return matrix
