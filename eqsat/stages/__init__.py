"""What is done to each flat graph of a model. `eqsat/rewriting.py` has the order."""
