"""Taking a model apart into flat graphs, and putting it together again."""
