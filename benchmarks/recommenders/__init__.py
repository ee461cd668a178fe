"""Recommenders that take raw features, timed as they are served."""
