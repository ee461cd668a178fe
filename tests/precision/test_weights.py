"""Errors of rounding that cancel, within what a CPU without VNNI can add."""

import numpy as np

from eqsat.precision.forms.recipes import Code
from eqsat.precision.weights import MOST_PAIR, by_inputs, by_taps, finest_scales
from tests.precision.models import weights


def in_units(*shape):
    exact = weights(1, *shape)
    return exact / finest_scales(exact, Code(np.ones(shape[1])), False)


def assert_fits(whole):
    assert (whole == np.rint(whole)).all() and np.abs(whole).max() <= 127
    assert np.abs(whole[..., ::2, :] + whole[..., 1::2, :]).max() <= MOST_PAIR


def test_the_errors_of_a_filters_taps_cancel():
    whole = by_taps(exact := in_units(49, 4, 64))
    assert_fits(whole)
    assert (
        np.abs((whole - exact).sum(0)).max()
        <= 0.5001
        < np.abs((np.rint(exact) - exact).sum(0)).max()
    )


def test_channels_that_go_together_make_up_for_each_other_on_fresh_rows():
    rows = weights(2, 2000, 8) @ weights(3, 8, 150)
    exact = in_units(1, 150, 64)
    whole = by_inputs(rows[:1000])(exact)
    assert_fits(whole)
    ours, plain = (np.linalg.norm(rows[1000:] @ (x - exact)) for x in (whole, np.rint(exact)))
    assert ours < plain / 2


def test_making_up_never_passes_the_largest_pair():
    exact = np.full((1, 64, 4), 63.9, np.float32)
    exact[:, ::8] = 0.49
    assert_fits(by_inputs(weights(1, 100, 1) * np.geomspace(30, 1, 64))(exact))
