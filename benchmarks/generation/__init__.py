"""Models whose signature generates text, beside the same under `jit_compile`."""
