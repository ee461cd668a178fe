"""Tables that never change are rewritten as constants, and still load everywhere."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import eqsat
from tests.graph_making import ops_in, python_loader, saved_graph, serving_loader, v1
from tests.models.c_loader import c_loader

COLUMNS = 12
X = np.tile(np.arange(-2, 40)[:, None], COLUMNS)
SPEC = tf.TensorSpec([None, COLUMNS], tf.int64, name="x")
LOADERS = serving_loader, python_loader, c_loader


def words_of(column):
    return [str(k) for k in range(column, column + 5)][::-1]


def tables_in(folder, words=words_of):
    """Every other one is read from a file."""
    tables = []
    for column in range(COLUMNS):
        listed = words(column)
        pairs = tf.lookup.KeyValueTensorInitializer(listed, tf.range(len(listed), dtype=tf.int64))
        if column % 2:
            (file := folder / f"words{column}.txt").write_text("\n".join(listed))
            pairs = tf.lookup.TextFileInitializer(str(file), tf.string, -2, tf.int64, -1)
        tables.append(tf.lookup.StaticVocabularyTable(pairs, 1 + column % 3))
    return tables


def ids_of(tables, x):
    words = tf.unstack(tf.as_string(x), axis=1)
    return {"ids": tf.stack([t.lookup(word) for t, word in zip(tables, words, strict=True)], 1)}


def save_session(folder, init=v1.tables_initializer):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.int64, SPEC.shape)
        ids = ids_of(tables_in(folder), x)
        v1.saved_model.simple_save(session, str(folder / "model"), {"x": x}, ids, init())
    return folder / "model"


def save_object(folder, *, has_method=True, words=words_of, attribute=None):
    module = tf.Module()
    module._tables = tables = tables_in(folder, words)
    serve = tf.function(lambda x: ids_of(tables, x), [SPEC], autograph=False)
    if has_method:
        module.serve = serve
    if attribute is not None:
        module.table = tables[attribute]
    tf.saved_model.save(module, str(folder / "model"), serve.get_concrete_function())
    return folder / "model"


def save_signature(folder):
    return save_object(folder, has_method=False)


def save_again(folder):
    """Then functions make the tables, as in the exports of tf.Transform."""
    loaded = tf.saved_model.load(str(save_object(folder)))
    tf.saved_model.save(loaded, str(folder / "again"), loaded.signatures)
    return folder / "again"


def optimized(source, **options):
    eqsat.optimize_file(source, source.parent / "out", **{"verify": False, **options})
    return source.parent / "out"


def assets(folder):
    return {file.name for file in folder.glob("assets/*")}


def assert_loads_alike(source, result, loaders=LOADERS, x=X):
    wanted = serving_loader(source)["serving_default"](x=x)["ids"]
    for load in loaders:
        np.testing.assert_array_equal(load(result)["serving_default"](x=x)["ids"], wanted)
    return wanted


@pytest.mark.parametrize("save", [save_session, save_signature, save_object, save_again])
def test_vocabularies_become_one_table_that_every_loader_fills(save, tmp_path):
    source = save(tmp_path)
    result = optimized(source)
    wanted, ops = assert_loads_alike(source, result), ops_in(saved_graph(result))
    assert ops["LookupTableFindV2"] == 1
    assert not ops["LookupTableSizeV2"] + ops["InitializeTableFromTextFileV2"]
    assert len(assets(source)) == COLUMNS // 2 and not assets(result)
    if save in (save_object, save_again):
        loaded = tf.saved_model.load(str(result))
        np.testing.assert_array_equal(loaded.serve(X)["ids"], wanted)
        tf.saved_model.save(loaded, str(tmp_path / "saved"), loaded.signatures)
        assert_loads_alike(source, tmp_path / "saved", [python_loader])


def test_the_runtime_still_inlines_a_method_that_looks_words_up(tmp_path):
    eqsat.optimize_file(save_object(tmp_path), tmp_path / "out", verify=False)
    options, traced = v1.RunOptions(output_partition_graphs=True), v1.RunMetadata()
    with tf.Graph().as_default(), v1.Session() as session:
        meta = v1.saved_model.load(session, ["serve"], str(tmp_path / "out"))
        signature = meta.signature_def["serving_default"]
        session.run(signature.outputs["ids"].name, {signature.inputs["x"].name: X}, options, traced)
    run = {node.op for graph in traced.partition_graphs for node in graph.node}
    assert "LookupTableFindV2" in run and "StatefulPartitionedCall" not in run


def test_the_result_can_be_optimized_again(tmp_path):
    source = save_object(tmp_path)
    result = optimized(source)
    eqsat.optimize_file(result, tmp_path / "twice", verify=False)
    assert_loads_alike(source, tmp_path / "twice")


def test_a_table_of_the_root_keeps_its_asset(tmp_path):
    source = save_object(tmp_path, attribute=3)
    result = optimized(source)
    assert_loads_alike(source, result)
    assert assets(result) == {"words3.txt"}
    loaded = tf.saved_model.load(str(result))
    assert tf.raw_ops.LookupTableSizeV2(table_handle=loaded.table.resource_handle) == 5


def test_equal_tables_are_filled_once(tmp_path):
    source = save_object(tmp_path, has_method=False, words=lambda _: words_of(1))
    result = optimized(source)
    assert_loads_alike(source, result)
    ops = ops_in(saved_graph(result))
    assert ops["HashTableV2"] == ops["LookupTableFindV2"] == 1


def test_vocabularies_with_few_common_words_need_no_map_of_all_pairs(tmp_path):
    def words(column):
        return [str(k) for k in (-1, *range(300 * column, 301 * column + 303))]

    source = save_object(tmp_path, has_method=False, words=words)
    result = optimized(source)
    assert_loads_alike(source, result, x=np.tile(np.arange(-2, 3700)[:, None], COLUMNS))
    assert ops_in(saved_graph(result))["LookupTableFindV2"] == 1


def test_long_vocabularies_stay_in_their_files_with_their_sizes_known(tmp_path):
    def words(column):
        return [str(k) for k in range(1000 * column, 1000 * column + 1001)]

    source = save_object(tmp_path, has_method=False, words=words)
    result = optimized(source)
    assert_loads_alike(source, result)
    assert assets(result) == assets(source)
    assert not ops_in(saved_graph(result))["LookupTableSizeV2"]


def test_a_table_that_is_written_is_left_alone(tmp_path):
    module = tf.Module()
    module.tables = tables = tables_in(tmp_path)
    module.seen = seen = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -5)
    seen.insert(["1"], np.int64([10]))

    @tf.function(input_signature=[SPEC], autograph=False)
    def serve(x):
        ids = ids_of([seen, *tables[1:]], x)
        seen.insert(["2"], np.int64([20]))
        return ids

    tf.saved_model.save(module, str(tmp_path / "model"), serve)
    result = optimized(tmp_path / "model")
    assert ops_in(saved_graph(result))["LookupTableFindV2"] == 2
    for load in LOADERS:
        call = load(result)["serving_default"]
        assert [call(x=X)["ids"][3:5, 0].tolist() for _ in range(2)] == [[10, -5], [10, 20]]


def test_the_lookup_layers_of_keras_are_merged(tmp_path):
    x = keras.Input([COLUMNS], dtype="int64", name="x")
    layers = [keras.layers.IntegerLookup(vocabulary=[k + 3, k, 30]) for k in range(COLUMNS)]
    ids = keras.ops.stack([layer(x[:, k]) for k, layer in enumerate(layers)], 1)
    keras.Model(x, {"ids": ids}).export(str(tmp_path / "model"), verbose=False)
    result = optimized(tmp_path / "model")
    wanted = assert_loads_alike(tmp_path / "model", result)
    np.testing.assert_array_equal(tf.saved_model.load(str(result)).serve(X)["ids"], wanted)
    assert not ops_in(saved_graph(result))["HashTableV2"]


def test_without_freezing_the_assets_can_be_swapped(tmp_path):
    source = save_session(tmp_path)
    result = optimized(source, freeze=False)
    for model in (source, result):
        (model / "assets" / "words1.txt").write_text("30\n31")
    assert_loads_alike(source, result)


def test_a_graph_def_is_filled_by_the_initializer_that_its_user_runs(tmp_path):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.int64, SPEC.shape, "x")
        tf.identity(ids_of(tables_in(tmp_path), x)["ids"], "ids")
        v1.tables_initializer()

    def ids(graph_def):
        with tf.Graph().as_default(), v1.Session() as session:
            tf.import_graph_def(graph_def, name="")
            session.run("init_all_tables")
            return session.run("ids:0", {"x:0": X})

    original = graph.as_graph_def()
    result = eqsat.optimize(original, outputs=["ids", "init_all_tables"], verify=False)
    np.testing.assert_array_equal(ids(result.graph_def), ids(original))
