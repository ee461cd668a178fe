"""Codes with spare channels."""

import numpy as np
import pytest

from eqsat.precision.forms.recipes import Code
from eqsat.precision.outliers import is_stable, narrowed, with_excess
from eqsat.precision.ranges import Range


def rows(seed, outlier=None):
    x = np.random.default_rng(seed).uniform(-1, 1, (500, 64))
    x[0, outlier] = x[0, outlier] if outlier is None else 40
    return x


def range_of(x):
    return Range(len(x), x.min(0), x.max(0), x.sum(0), np.square(x).sum(0))


def code_for(x):
    narrow, counts = narrowed(seen := range_of(x))
    return with_excess(Code(np.full(64, narrow.sizes.max() / 127), 128), seen, counts)


def test_even_channels_get_no_spare_ones():
    assert narrowed(range_of(rows(0))) is None


def test_the_bytes_stand_for_the_outlier_in_fine_steps():
    code = code_for(x := rows(0, 7))
    restored = np.rint(code.in_steps(x)) @ code.for_steps(np.eye(64)[None])[0]
    assert np.abs(restored - x).max() < 40 / 255 / 10


@pytest.mark.parametrize(("outlier", "expected"), [(None, True), (7, True), (8, False)])
def test_outliers_must_keep_to_their_channels(outlier, expected):
    assert is_stable(code_for(rows(0, 7)), range_of(rows(1, outlier))) == expected
