"""Where precision can be lowered, and the nodes that do it. Nothing here runs a model."""
