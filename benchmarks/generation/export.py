"""Saving `generate` as a signature, with and without `jit_compile`. Needs a process of its own."""

from pathlib import Path
from typing import Any

from benchmarks.pretrained.export import TEXT, Source, built

PROMPT_TOKENS = 32

MODELS: dict[str, tuple[Source, str, dict[str, Any]]] = {
    "t5": (
        Source("google-t5/t5-small", "TFT5ForConditionalGeneration", TEXT),
        "translate English to German: ",
        {"max_new_tokens": 24},
    ),
    "gpt2": (
        Source("distilbert/distilgpt2", "TFGPT2LMHeadModel", TEXT),
        "",
        {"max_new_tokens": 16, "pad_token_id": 50256},
    ),
}
"""Each with what its prompts begin with, and with its settings."""


def export(name: str, work: Path) -> None:
    source, _, settings = MODELS[name]
    model = built(source)

    import tensorflow as tf

    def generate(inputs: dict[str, Any]) -> dict[str, Any]:
        return {"sequences": model.generate(**inputs, **settings)}

    root = tf.Module()
    root.weights = list(model.weights)
    for form, batch in (("original", None), ("jit_compile", 1)):
        specs = {key: tf.TensorSpec((batch, PROMPT_TOKENS), tf.int32, key) for key in TEXT}
        function = tf.function(generate, jit_compile=form == "jit_compile")
        tf.saved_model.save(root, str(work / form), function.get_concrete_function(specs))
