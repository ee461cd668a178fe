import numpy as np
import tensorflow as tf

from benchmarks.recommenders.__main__ import table
from benchmarks.rivals import grappler_on_saved_model
from tests.graph_making import ops_in, save_module, saved_graph, serving_loader


def test_grapplers_form_is_frozen_and_still_fills_its_table_from_an_asset(tmp_path):
    (file := tmp_path / "words.txt").write_text("a\nb\n")
    lines = tf.lookup.TextFileInitializer(str(file), tf.string, -2, tf.int64, -1)
    words, rows = tf.lookup.StaticHashTable(lines, 2), tf.Variable([1.0, 2.0, 3.0])
    serve = lambda x: {"y": tf.gather(rows, words.lookup(x))}, tf.TensorSpec([None], tf.string, "x")
    model = save_module(tmp_path / "model", {"serving_default": serve}, words=words, rows=rows)
    grappler_on_saved_model(model, tmp_path / "form")
    assert not ops_in(saved_graph(tmp_path / "form"))["ResourceGather"]
    answer = serving_loader(tmp_path / "form")["serving_default"](x=np.array([b"b", b"?"], object))
    assert answer["y"].tolist() == [2.0, 3.0]


def test_the_table_has_the_mean_of_the_ratios_and_none_of_the_times():
    rows = {"a": {"ms": 5.0, "eqsat": 2.0}, "b": {"ms": 1.0, "eqsat": 8.0}}
    assert table(rows).splitlines()[-1] == "| **Geometric mean** |  | **4.00** |"
