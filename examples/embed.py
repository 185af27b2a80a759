"""Embeds the captions in a folder, and on each later run only those that are new or edited.

    pip install ramet numpy onnxruntime "tokenizers>=1" huggingface_hub
    python embed.py /usr/share/tuxpaint/stamps stamps.ramet --query "a large grey animal"

A caption is the first line of a .txt file. Stop the program in any way, and run it again: it goes
on from its last commit.
"""

import argparse
import functools
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import ramet

MODEL = "Xenova/all-MiniLM-L6-v2"
SCHEMA = pa.schema({"path": pa.string(), "caption": pa.string()})


@functools.cache
def load_model() -> tuple[Any, Any]:
    """Only a run that has something to compute pays for this."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Padding, Tokenizer

    onnxruntime.disable_telemetry_events()
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = Padding()  # To the longest text of each batch.
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    return tokenizer.compile(), session


def embed(texts: list[str]) -> Any:
    """The mean of each text's token vectors, scaled to length 1."""
    tokenizer, session = load_model()
    encoded = tokenizer.encode_batch(texts)
    ids = np.array([text.ids for text in encoded], np.int64)
    mask = np.array([text.attention_mask for text in encoded], np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    sums = (session.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1, dtype=np.float32)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def read_captions(folder: Path) -> list[dict[str, str]]:
    return [
        {
            "path": str(file.relative_to(folder)),
            "caption": file.read_text("utf-8").partition("\n")[0],
        }
        for file in sorted(folder.rglob("*.txt"))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Embeds the captions in a folder.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("store")
    parser.add_argument("--query", help="show the captions that are nearest to this text")
    parser.add_argument("--commit-seconds", type=float, default=30)
    arguments = parser.parse_args()
    captions = read_captions(arguments.folder)
    if not captions:
        parser.error(f"there is no .txt file in {arguments.folder}")

    with ramet.open(arguments.store) as db:
        if "captions" not in db.tables():
            db.create_table("captions", SCHEMA, key="path")
        table = db["captions"]
        changed = table.sync(captions).rows
        computed = table.derive(
            "embedding",
            lambda batch: embed(batch["caption"].to_pylist()),
            inputs=["caption"],
            version=MODEL,
            batch_size=32,
            commit_seconds=arguments.commit_seconds,
        )["rows"]
        print(f"{len(table)} captions, {changed} changed, {computed} embedded")
        if arguments.query:
            vector = embed([arguments.query])[0]
            nearest = table.search(vector, k=5, metric="cosine", columns=["caption"])
            print(*nearest["caption"].to_pylist(), sep="\n")


if __name__ == "__main__":
    main()
