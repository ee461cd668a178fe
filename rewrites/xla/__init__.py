"""Public ops in the place of what only XLA runs, which a default TensorFlow Serving disables."""

from rewrites.language import Phase, RuleSet

without_xla = RuleSet("without_xla", priority=Phase.SIMPLIFYING)
"""Its rules are left out within compiled code, and for the target `xla`."""
