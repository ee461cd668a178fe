"""A lookup in a table that never changes, as rules see it.

`VocabularyLookup(keys, values, default, x)` is, for each element of `x`, the value at the place
where the vector `keys` has it, or else the scalar `default`. It is pure, and never reaches a file.
"""

LOOKUP = "VocabularyLookup"
