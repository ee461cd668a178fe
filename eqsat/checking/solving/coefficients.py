"""The coefficients of normal forms, and how far a rule that folded them may have been off.

A constant of the original is exact, and so is whatever comes of such and fits their type. Only a
value that may have been rounded has a slack, and constants that cancel do not hand theirs on.
"""

from math import frexp, inf, isfinite, nextafter

from eqsat.checking.solving.kernels import FORMATS, Format

LAST_DIGITS = 8
"""The most slack, in those of a coefficient and of the terms beside it."""
DROWNED = 1000
"""With so many times more, a coefficient is no longer known."""
OWN_ROUNDING = 2 * FORMATS["float64"].epsilon
NORMAL = FORMATS["float64"].normal

Monomial = tuple[tuple[int, float], ...]
"""Atoms with their powers. A careful form keeps an atom's inverse apart, under the negative id."""
Coefficient = tuple[float, float, bool]
"""Its value, its slack, and whether it makes NaN of an infinity, as `2 - 1` or 0 does."""
Form = dict[Monomial, Coefficient]

ONE: Coefficient = (1.0, 0.0, False)
MINUS: Coefficient = (-1.0, 0.0, False)
ZERO: Coefficient = (0.0, 0.0, False)


class Arithmetic:
    """On coefficients that were folded in one float type."""

    def __init__(self, kind: Format) -> None:
        self._digit, self._split = kind.epsilon, 2.0 ** (53 - kind.digits) + 1

    def rounding(self, value: float) -> float:
        scaled = value * self._split
        fits = scaled - (scaled - value) == value  # Veltkamp's way to keep the leading digits.
        return abs(value) * (OWN_ROUNDING if fits else self._digit)

    def folded(self, value: float) -> Coefficient:
        """Of a constant that stands for any number that rounds to it, but for no other constant."""
        return value, self._digit * 2.0 ** (frexp(nextafter(value, 0))[1] - 2) * bool(value), False

    def rounded(self, form: Form) -> Form:
        return {m: (c[0], c[1] + self.rounding(c[0]), c[2]) for m, c in form.items()}

    def of_function(self, value: float, slack: float) -> Coefficient:
        """A kernel misses it by more than one rounding."""
        return value, (slack if isfinite(slack) else 0) + 4 * self._digit * abs(value), False

    def add_into(self, total: Form, form: Form, factor: Coefficient = ONE) -> Form:
        by, by_slack, _ = factor
        is_sign = abs(by) == 1 and not by_slack
        for monomial, (own, slack, is_spoilt) in form.items():
            value, is_spoilt = own * by, is_spoilt or not by
            if not is_sign:
                if not NORMAL <= abs(value) < inf and own and by and isfinite(own + by):
                    raise OverflowError("a coefficient is too small or too large")
                slack = slack * abs(by) + abs(own) * by_slack + self.rounding(value)
            if (old := total.get(monomial)) is not None:
                is_spoilt = is_spoilt or old[2] or (old[0] < 0) != (value < 0)
                value += old[0]
                slack += old[1] + self.rounding(value)
            total[monomial] = (value, slack, is_spoilt)
        return total

    def inverse(self, coefficient: Coefficient) -> Coefficient:
        value, slack, _ = coefficient
        if not value or not isfinite(value):
            return (1 / value if value else inf, 0.0, False)
        return 1 / value, slack / abs(value) / abs(value) + self.rounding(1 / value), False

    def is_sure(self, coefficient: Coefficient) -> bool:
        """Whether others may be divided by it."""
        return coefficient[1] < 4 * LAST_DIGITS * self._digit * abs(coefficient[0]) < inf

    def tightened(self, form: Form) -> Form | None:
        """With no more slack than what is left of it warrants; None if a coefficient drowned."""
        left = sum(abs(c[0]) for m, c in form.items() if m and c[1] < abs(c[0]) < inf) or 1
        found, share = dict(form), LAST_DIGITS * self._digit
        for monomial, (value, slack, is_spoilt) in form.items():
            if (most := share * (abs(value) + left)) < slack < inf:
                if slack > DROWNED * most:
                    return None
                found[monomial] = (value, most, is_spoilt)
        return found


ARITHMETICS = {dtype: Arithmetic(kind) for dtype, kind in FORMATS.items()}
