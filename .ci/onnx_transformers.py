"""Compare pretrained transformers on shares with onnxruntime, with public and private weights.

It downloads DistilBERT for SST-2 (270 MB) and DINOv2-small (90 MB) from huggingface.co.
"""

import argparse
import itertools
import json
import logging
import random
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

torch, transformers, pillow = map(import_module, ["torch", "transformers", "PIL.Image"])

SENTIMENT, DINO = (
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "facebook/dinov2-small",
)
# Mixed and lukewarm verdicts, so that many are close to the line.
SUBJECTS = ["the plot", "her acting", "this sequel", "the music", "its ending"]
VERDICTS = ["fine", "dull", "odd", "long", "moving", "not bad", "simple", "loud", "familiar", "sad"]
ENDS = ["", ", I guess", " but short", " and yet it works", ", to be fair"]


def sentences(count: int) -> list[str]:
    every = [f"{a} is {b}{c}" for a, b, c in itertools.product(SUBJECTS, VERDICTS, ENDS)]
    return random.Random(0).sample(every, count)


def compared(
    binary: str, model: Any, batches: list[dict[str, Any]]
) -> Iterator[tuple[str, NDArray[Any], NDArray[Any]]]:
    """For each kind of weights: what it cost, what it gave, and what onnxruntime gives."""
    with tempfile.TemporaryDirectory() as folder:
        graph, inputs, out = (Path(folder, name) for name in ("model.onnx", "in.npz", "out.npz"))
        names = list(batches[0])
        torch.onnx.export(
            model.eval(), (), graph, kwargs=batches[0], input_names=names, verbose=False
        )
        runtime = onnxruntime.InferenceSession(graph)
        arrays = [{name: x.numpy() for name, x in batch.items()} for batch in batches]
        name = runtime.get_outputs()[0].name
        expected = np.concatenate([runtime.run([name], batch)[0] for batch in arrays])
        for weights, flags in [("public", []), ("private", ["--private-weights"])]:
            found, seconds, sent = [], 0.0, 0
            for batch in arrays:
                np.savez(inputs, **batch)
                command = [binary, "infer", graph, inputs, "-o", out, "--json", *flags]
                report = json.loads(subprocess.check_output(list(map(str, command))))
                seconds, sent = seconds + report["cpu_seconds"], sent + report["bytes_sent"]
                found.append(np.load(out)[name])
            each = f"{seconds / len(expected):.1f} s and {sent / len(expected) / 1e6:.0f} MB each"
            yield f"{weights} weights, {each}", np.concatenate(found), expected


def check_sentiment(binary: str, is_quick: bool) -> None:
    options = {"n_layers": 1} if is_quick else {}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(SENTIMENT, **options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(SENTIMENT)
    tokens = tokenizer(sentences(2 if is_quick else 100), padding=True, return_tensors="pt")
    if is_quick:
        used, tokens["input_ids"] = tokens["input_ids"].unique(return_inverse=True)
        rows = model.get_input_embeddings().weight[used]
        model.set_input_embeddings(torch.nn.Embedding.from_pretrained(rows))
    names = ["input_ids", "attention_mask"]
    parts = zip(*(tokens[name].split(50) for name in names), strict=True)
    batches = [dict(zip(names, part, strict=True)) for part in parts]
    for how, found, expected in compared(binary, model, batches):
        same, error = (found.argmax(1) == expected.argmax(1)).mean(), np.abs(found - expected).max()
        print(
            f"DistilBERT, {how}: {same:.0%} of labels agree, and logits to {error:.0e}", flush=True
        )
        if same < 0.99 or error > 1e-3:
            sys.exit("DistilBERT differs from onnxruntime")


def check_embeddings(binary: str, is_quick: bool) -> None:
    options, side = ({"num_hidden_layers": 2}, 56) if is_quick else ({}, 224)
    model = transformers.AutoModel.from_pretrained(DINO, **options)
    file = distribution("scikit-image").locate_file("skimage/data/astronaut.png")
    photo = torch.tensor(np.asarray(pillow.open(file))).permute(2, 0, 1)[None] / 255
    pixels = (torch.nn.functional.interpolate(photo, side, mode="area") - 0.45) / 0.225
    for how, found, expected in compared(binary, model, [{"pixel_values": pixels}]):
        norms = np.linalg.norm(found, axis=-1) * np.linalg.norm(expected, axis=-1).astype(float)
        cosine = ((found.astype(float) * expected).sum(-1) / norms).min()
        print(f"DINOv2, {how}: every token's cosine is {cosine:.7f} or more", flush=True)
        if not cosine >= 0.999:
            sys.exit("DINOv2 differs from onnxruntime")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--quick", action="store_true", help="the first layers, on small inputs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    check_embeddings(arguments.binary, arguments.quick)
    check_sentiment(arguments.binary, arguments.quick)


if __name__ == "__main__":
    main()
