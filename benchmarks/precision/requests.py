"""Real requests: the prose of Python's reference, and the photographs of scikit-image."""

import re
from importlib.resources import files
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

Request = dict[str, np.ndarray]

TOKENIZERS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert_sst2": "distilbert/distilbert-base-uncased",
    "distilgpt2": "distilbert/distilgpt2",
    "t5_small_encoder": "google-t5/t5-small",
}
PHOTOGRAPHS = (
    *("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "brick.png", "grass.png"),
    *("coins.png", "clock_motion.png", "motorcycle_left.png", "ihc.png", "gravel.png"),
    *("rocket.jpg", "hubble_deep_field.jpg", "retina.jpg"),
)
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""Of ImageNet's colours."""


def requests_for(folder: Path, name: str, count: int) -> list[Request]:
    """Like the example in NAME.npz. No package ships speech, so that model gets noise."""
    example, rng = dict(np.load(folder / f"{name}.npz")), np.random.default_rng(0)
    if name in TOKENIZERS:
        length = example["input_ids"].shape[1]
        ones = np.ones((1, length), np.int32)
        rest = {key: ones * (key == "attention_mask") for key in example}
        return [rest | {"input_ids": ids} for ids in passages(TOKENIZERS[name], length, count, rng)]
    [(key, value)] = example.items()
    if value.ndim == 4:
        return [{key: _crop(value.shape[-1], rng)} for _ in range(count)]
    return [{key: rng.uniform(-1, 1, value.shape).astype(np.float32)} for _ in range(count)]


def passages(
    repository: str, length: int, count: int, rng: np.random.Generator, prompt: str = ""
) -> list[np.ndarray]:
    tokenizer = Tokenizer.from_pretrained(repository)
    tokenizer.no_padding()
    tokenizer.enable_truncation(length)
    paragraphs = {" ".join(part.split()) for text in topics.values() for part in text.split("\n\n")}
    prose = sorted(text for text in paragraphs if re.fullmatch(r"[A-Z][^>|=]*\.", text))
    full = [ids for text in prose if len(ids := tokenizer.encode(prompt + text).ids) == length]
    return [np.array([ids], np.int32) for ids in rng.permutation(full)[:count]]


def _crop(size: int, rng: np.random.Generator) -> np.ndarray:
    with (files("skimage") / "data" / rng.choice(PHOTOGRAPHS)).open("rb") as file:
        image = Image.open(file).convert("RGB")
    side = int(min(image.size) * rng.uniform(0.4, 1))
    left, top = (rng.integers(0, extent - side + 1) for extent in image.size)
    pixels = np.asarray(image.resize((size, size), box=(left, top, left + side, top + side))) / 255
    return ((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)[None].astype(np.float32)
