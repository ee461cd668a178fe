"""Columns with any number of values in a row: sparse and ragged tensors."""
