from math import inf

import pytest
import tensorflow as tf

import eqsat
from eqsat.costs import CostModel, Machine, machine
from eqsat.costs.weights import Role
from eqsat.options import CHOICES, Options
from tests.graph_making import build, v1

AVX2, AVX512 = {"x86_v2", "x86_v3"}, {"avx2", "avx512f"}


def costs(**settings):
    return CostModel(Options.of(**settings))


@pytest.mark.parametrize(
    ("here", "settings", "table"),
    [
        (AVX2, {}, "avx2"),
        (AVX512, {}, "avx512"),
        ({"asimd"}, {}, "avx512"),
        (AVX2, {"onednn": False}, "avx512"),
        (AVX2, {"profile": "measured.json"}, "avx512"),
        (AVX2, {"cpu_features": ["avx2", "avx512_vnni"]}, "avx512"),
        (AVX512, {"cpu_features": "avx_vnni", "onednn": True}, "avx2"),
    ],
)
def test_the_table_of_prices(here, settings, table, monkeypatch):
    monkeypatch.setattr(machine, "_vector_extensions", lambda: here)
    assert Machine.of(Options.of(**settings)).table == table


def test_each_feature_that_can_be_named_has_a_table_and_no_price_is_negative():
    tables = machine.TABLES.values()
    assert {name for table in tables for name in table["features"]} >= {*CHOICES["cpu_features"]}
    assert all(p >= 0 for t in tables for r in machine.RUNTIMES.values() for p in t[r].values())


def test_named_features_reach_the_float32_costs():
    graph = build(lambda: tf.matmul(*[v1.placeholder("float32", [512, 512])] * 2, name="y"))

    def cost(features):
        return eqsat.optimize(graph, cpu_features=features, verify=False).report.runs[0].cost_after

    assert cost("avx2") != pytest.approx(cost("avx512f"), rel=0.02)


def test_a_lower_precision_is_as_fast_as_the_best_feature_makes_it():
    vnni = costs(cpu_features=["avx2", "avx512_vnni"])
    wide = vnni.layer(10**6, 0, "float32")
    assert vnni.layer(10**6, 0, "int8") == pytest.approx(wide / 3.9)
    assert vnni.layer(10**6, 0, "bfloat16") == wide
    assert vnni.layer(0, 1000, "int8") == pytest.approx(vnni.layer(0, 1000, "float32") / 4)


def test_only_onednn_pays_for_packing_a_variable():
    assert costs(onednn=True).as_variable({Role.PACKED}, 10**6) == pytest.approx(111)
    assert costs(onednn=False).as_variable({Role.PACKED}, 10**6) == 1
    assert costs(onednn=False).as_variable({Role.PACKED, Role.FOLDED}, 10**6) == 501
    assert costs().as_variable({Role.FILTER, Role.TABLE}, 1) == inf
