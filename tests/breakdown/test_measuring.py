import json
from collections import Counter

import pytest

from eqsat.breakdown import traces
from eqsat.breakdown.measuring import measure
from eqsat.breakdown.parts import untraced
from eqsat.options import Options
from eqsat.tfapi.runtime import uses_onednn
from tests.breakdown.models import WIDTH, layers, subject


def test_each_product_counts_as_often_as_it_runs_and_under_its_caller(nested):
    [found] = nested[1].breakdowns
    products = [part for part in found.parts if part.op == "MatMul"]
    runs = {part.scope[0]: part.runs for part in products}
    assert runs == {"inlined": 1, "first": 1, "second": 1, "loop": 10, "closed": 7, "branch": 1}
    assert all(part.multiplications == part.runs * 4 * WIDTH**2 for part in products)
    assert len(found.notes) == 1 and "While" in found.notes[0]


def test_a_call_is_a_kernel_only_if_its_body_cannot_be_seen(nested):
    parts = nested[1].breakdowns[0].parts
    assert [part.scope for part in parts if "Call" in part.op] == [("compiled",)]
    switches = {part.scope for part in parts if part.op == "Switch"}
    assert switches == {("loop", "while"), ("closed", "while"), ("branch", "cond")}
    assert not [part for part in parts if part.op.endswith(("While", "If", "Exp"))]


def test_the_kernels_are_those_of_the_machine_that_the_costs_are_for(tmp_path):
    host = {"cpu": "any", "tensorflow": "2", "onednn": not uses_onednn(), "threads": 1}
    (costs := tmp_path / "costs.json").write_text(json.dumps({"version": 1, "machine": host}))
    assert measure([subject(layers())], Options(profile=costs), 0).onednn == host["onednn"]


@pytest.mark.parametrize("onednn", [True, False])
def test_a_fused_kernel_belongs_to_the_layer_that_multiplies(onednn):
    found = measure([subject(layers())], Options(onednn=onednn, batch_size=3, threads=2), 0)
    parts = found.breakdowns[0].parts
    assert Counter(part.op for part in parts) == {"MatMul": 1, "Pad": 1, "Sin": 1}
    layer, pad = (next(part for part in parts if part.op == op) for op in ("MatMul", "Pad"))
    assert (layer.scope, layer.fused) == (("tower", "dense"), ("BiasAdd", "Relu"))
    assert layer.kernel == ("_MklNativeFusedMatMul" if onednn else "_FusedMatMul")
    assert pad.bytes == 4 * (3 * WIDTH + 3 * (WIDTH + 2) + 4)


def test_kernels_that_overlap_share_their_time():
    assert traces.shared([(0, 10), (4, 8), (20, 21), (21, 21)]) == [8, 2, 1, 0]
    assert traces.shared([]) == []


def test_what_tracing_adds_is_taken_from_each_run():
    """In proportion, the large kernel would lose a quarter."""
    assert untraced([1000.5e-6, 1000e-6], [1, 1000], 1500e-6) == pytest.approx([1e-3, 0.5e-3])


def test_a_busy_machine_is_not_put_down_to_small_kernels():
    large, small = untraced([1e-2, 1e-4], [1, 100], 1.0)
    assert large == pytest.approx(1e-2, rel=1e-3) and 1e-4 < small < 1.5e-4
