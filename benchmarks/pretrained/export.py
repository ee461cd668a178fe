"""Download a model from Hugging Face, and save it as its users do. Needs a process of its own."""

import os
import shutil
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np


class Source(NamedTuple):
    repository: str
    architecture: str
    inputs: dict[str, tuple[int | None, ...]]
    """The shape of one example; None stands for its tokens."""
    encoder: str | None = None
    """The layer that is saved alone, by its attributes."""


TEXT: dict[str, tuple[int | None, ...]] = {"input_ids": (None,), "attention_mask": (None,)}

MODELS = {
    "minilm": Source(
        "sentence-transformers/all-MiniLM-L6-v2", "TFBertModel", TEXT | {"token_type_ids": (None,)}
    ),
    "distilbert_sst2": Source(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "TFDistilBertForSequenceClassification",
        TEXT,
    ),
    "distilgpt2": Source("distilbert/distilgpt2", "TFGPT2LMHeadModel", TEXT),
    "t5_small_encoder": Source("google-t5/t5-small", "TFT5EncoderModel", TEXT, "encoder"),
    "whisper_tiny_encoder": Source(
        "openai/whisper-tiny",
        "TFWhisperForConditionalGeneration",
        {"input_features": (80, 3000)},
        "model.encoder",
    ),
    "resnet50": Source(
        "microsoft/resnet-50", "TFResNetForImageClassification", {"inputs": (3, 224, 224)}
    ),
}


def request(source: Source, batch: int = 1, tokens: int = 64) -> dict[str, np.ndarray]:
    rng, found = np.random.default_rng(0), {}
    ranges = {"input_ids": (1000, 30000), "attention_mask": (1, 2), "token_type_ids": (0, 2)}
    for key, sizes in source.inputs.items():
        shape = (batch, *(size or tokens for size in sizes))
        dtype = "int32" if key in ranges else "float32"
        found[key] = rng.uniform(*ranges.get(key, (-2, 2)), shape).astype(dtype)
    return found


def download(source: Source) -> str:
    from huggingface_hub import hf_hub_download

    hf_hub_download(source.repository, "config.json")
    return hf_hub_download(source.repository, "model.safetensors")


def built(source: Source) -> Any:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import transformers
    from safetensors.numpy import load_file
    from transformers.modeling_tf_pytorch_utils import load_pytorch_state_dict_in_tf2_model

    # `from_pretrained` would need PyTorch to read these weights.
    config = transformers.AutoConfig.from_pretrained(source.repository)
    model = getattr(transformers, source.architecture)(config)
    model.build_in_name_scope()
    load_pytorch_state_dict_in_tf2_model(model, load_file(download(source)))
    return model


def export(source: Source, target: Path) -> None:
    """Beside the folder goes a request, as an .npz file."""
    model = built(source)
    target.parent.mkdir(parents=True, exist_ok=True)
    np.savez(target.with_suffix(".npz"), **request(source))
    with TemporaryDirectory(dir=target.parent) as scratch:
        staged = Path(scratch, "saved_model", "1")
        if source.encoder:
            _save_encoder(model, source, staged)
        else:
            model.save_pretrained(scratch, saved_model=True)
        shutil.move(staged, target)


def _save_encoder(model: Any, source: Source, folder: Path) -> None:

    import tensorflow as tf

    encoder, root = attrgetter(str(source.encoder))(model), tf.Module()
    root.weights, dtypes = list(encoder.weights), {k: x.dtype for k, x in request(source).items()}
    specs = {k: tf.TensorSpec((None, *sizes), dtypes[k], k) for k, sizes in source.inputs.items()}
    encode = tf.function(lambda xs: {"last_hidden_state": encoder(**xs, training=False)[0]})
    tf.saved_model.save(root, str(folder), encode.get_concrete_function(specs))
