"""Requests as teams keep them, read into the keys and dtypes of a model."""

JSON_SUFFIXES = (".json", ".jsonl")
