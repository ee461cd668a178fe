"""Telling where the runtime got the original wrong and gets the result right."""

from collections.abc import Iterable

from eqsat.errors import listed
from rewrites.ops import names
from rewrites.runtime.entries import BOTH, ONEDNN, RuntimeRewrite

CHANGE = "production answers"
LISTED = 3

_SETTINGS = {ONEDNN: " with oneDNN on", BOTH - ONEDNN: " with oneDNN off", BOTH: ""}
_RARE = names("""
    bias_of_open_depth mask_of_open_size gelu_tail root_of_infinity extremum_first kept_digits
    negated_comparison reciprocal_before_step root_before_step regrouped_before_step regrouped_term
    regrouped_factor reordered_operands reordered_terms factor_into_convolution factor_into_filter
""")
"""They need unusual values or sizes, so most models that have them are served right."""

Mended = dict[RuntimeRewrite, list[str]]
"""The original's nodes, by the hazard that the result no longer has."""


def note_on(entry: RuntimeRewrite, roots: list[str]) -> str:
    """A pattern matches unless it is proven safe, so this does not claim that it has struck."""
    how = "may change on unusual inputs," if entry.name in _RARE else "will change"
    nodes = f"node{'s' * (len(roots) > 1)} {listed(map(repr, roots), LISTED)}"
    return (
        f"{CHANGE} {how} wherever TensorFlow gets {nodes} of the original wrong"
        f"{_SETTINGS[entry.runtimes]}: the result computes what the graph says "
        f"({entry.name}: {entry.cause})"
    )


def changes_answers(notes: Iterable[str]) -> bool:
    return any(note.startswith(CHANGE) for note in notes)


def will_change_answers(notes: Iterable[str]) -> bool:
    """On usual inputs too."""
    return any(note.startswith(f"{CHANGE} will") for note in notes)
