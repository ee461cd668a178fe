import codecs
import gzip
import pickle
import shutil
from pathlib import Path, PureWindowsPath

import pytest
import tensorflow as tf

from eqsat.errors import InputError
from eqsat.files import read_model
from eqsat.files.checkpoints import find_checkpoint
from eqsat.files.read import leads_out
from tests.graph_making import graph_of, save_module, v1, x_of

GRAPH = graph_of(lambda: x_of(2) * [1.0, 2.0])
TEXT, BINARY = str(GRAPH), GRAPH.SerializeToString()
META = v1.MetaGraphDef(graph_def=GRAPH, meta_info_def={"tags": ["serve"]})


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("model.PB", BINARY),
        ("binary.pbtxt", BINARY),
        ("text.pb", TEXT.encode()),
        ("mön modèle.pbtxt", codecs.BOM_UTF8 + f"\n# é\n{TEXT}".replace("\n", "\r\n").encode()),
        ("powershell.pbtxt", TEXT.encode("utf-16")),
        ("meta.pb", META.SerializeToString()),
        ("text.meta", str(META).encode()),
        ("saved_model.pb", BINARY),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_graph_is_read_whatever_it_is_called_and_however_it_was_saved(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert read_model(tmp_path / name).graph == GRAPH


@pytest.mark.parametrize(
    ("cause", "data"),
    [
        ("empty", b""),
        ("git lfs pull", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
        ("web page", b"\n\n<!DOCTYPE html><html>"),
        ("ONNX", b"\x08\x07\x12\x07pytorch\x1a\x032.1:\x06\n\x04\n\x02in"),
        ("TFLite", b"\x1c\0\0\0TFL3\x14\0"),
        ("Keras file is cut off", b"\x89HDF\r\n\x1a\n"),
        ("Keras file is cut off", b"PK\x03\x04" + bytes(26) + b"metadata.json"),
        ("unpack", gzip.compress(BINARY, mtime=0)),
        ("pickle", pickle.dumps({})),
        ("--checkpoint", b'model_checkpoint_path: "model.ckpt"'),
        ("cut off", BINARY[:-30]),
        ("cut off", TEXT[:-3].encode()),
        ("not a GraphDef", b"hello, world"),
        ("no nodes", b"versions { producer: 1 }"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_serve_gets_one_line(tmp_path, cause, data):
    (tmp_path / "model.pb").write_bytes(data)
    with pytest.raises(InputError, match=rf"^\S*model\.pb: .*{cause}.*$"):
        read_model(tmp_path / "model.pb")


def test_a_missing_file_suggests_a_near_one(tmp_path):
    (tmp_path / "model.pb").touch()
    with pytest.raises(InputError, match=r"no such file or folder; did you mean 'model\.pb'"):
        read_model(tmp_path / "modle.pb")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.pb").open("wb") as stream:
        stream.truncate(2**31)
    with pytest.raises(InputError, match="limit"):
        read_model(tmp_path / "huge.pb")


def test_a_text_graph_with_too_many_nodes_is_refused_unparsed(tmp_path, monkeypatch):
    monkeypatch.setattr("eqsat.files.formats.MAX_NODES", 2)
    (tmp_path / "long.pbtxt").write_text("node { malformed }\n" * 3)
    with pytest.raises(InputError, match=r"pbtxt: the graph has 3 nodes; the limit is 2"):
        read_model(tmp_path / "long.pbtxt")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    (folder / "words.txt").write_text("a\n")
    scale, words = tf.Variable(2.0), tf.saved_model.Asset(str(folder / "words.txt"))
    functions = {"f": (lambda x: {"y": x * scale}, tf.TensorSpec([], name="x"))}
    return save_module(folder / "model", functions, scale=scale, words=words)


@pytest.fixture
def saved(original, tmp_path):
    return shutil.copytree(original, tmp_path / "10")


def test_a_saved_model_is_found_from_its_file_or_its_serving_folder(saved, tmp_path):
    shutil.copytree(saved, tmp_path / "9")
    assert read_model(saved / "saved_model.pb").path == read_model(tmp_path).path == saved


@pytest.mark.parametrize(
    ("lost", "cause"),
    [
        ("variables/variables.data-00000-of-00001", r"data-\* is missing .* has variables.index"),
        ("variables/variables.index", "variables.index is missing"),
        ("assets/words.txt", "'words.txt' is missing from assets/, which has nothing"),
        ("saved_model.pb", "holds no saved_model.pb; it has assets, fingerprint.pb, variables"),
    ],
)
def test_an_incomplete_saved_model_lists_what_is_there(saved, lost, cause):
    (saved / lost).unlink()
    with pytest.raises(InputError, match=cause):
        read_model(saved)


def test_a_model_may_be_laid_out_as_links_into_a_cache(saved, tmp_path):
    (tmp_path / "blobs").mkdir()
    for index, file in enumerate(list(filter(Path.is_file, saved.rglob("*")))):
        file.symlink_to(file.rename(tmp_path / "blobs" / str(index)))
    assert read_model(saved).checkpoint == saved / "variables" / "variables"


def test_an_asset_may_not_lead_out_of_the_folder(saved, tmp_path):
    (tmp_path / "private").write_text("private")
    (saved / "assets" / "link").symlink_to(tmp_path / "private")
    with pytest.raises(InputError, match="leads out of the model's folder"):
        read_model(saved)
    (saved / "saved_model.pb").rename(saved / "real.pb")
    (saved / "saved_model.pb").symlink_to("real.pb")
    with pytest.raises(InputError, match="leads out of the model's folder"):
        read_model(saved)
    (saved / "real.pb").rename(tmp_path / "real.pb")
    (saved / "real.pb").symlink_to(tmp_path / "real.pb")
    with pytest.raises(InputError, match="leads out of the model's folder"):
        read_model(saved)
    (saved / "assets" / "link").unlink()
    message = tf.__internal__.saved_model.parse_saved_model(str(saved))
    message.meta_graphs[0].asset_file_def[0].filename = "../../private"
    (saved / "saved_model.pb").write_bytes(message.SerializeToString())
    with pytest.raises(InputError, match="outside the model's folder"):
        read_model(saved)


def test_links_are_checked_behind_a_link_to_a_folder(saved, tmp_path):
    (saved / "inner").mkdir()
    (saved / "assets" / "more").symlink_to("../inner")
    assert read_model(saved).path == saved
    (tmp_path / "private").touch()
    for target, cause in ((tmp_path / "private", "leads out"), ("../assets", "second time")):
        (saved / "inner" / "link").symlink_to(target)
        with pytest.raises(InputError, match=f"assets/more/link .*{cause}"):
            read_model(saved)
        (saved / "inner" / "link").unlink()


def test_a_folder_of_checkpoints_names_only_its_own(tmp_path):
    for name in ("elsewhere/b", "given/a", "given/b"):
        tf.train.Checkpoint(v=tf.Variable(1.0)).write(str(tmp_path / name))
    (tmp_path / "given/checkpoint").write_text(f'model_checkpoint_path: "{tmp_path}/elsewhere/b"')
    assert find_checkpoint(tmp_path / "given") == tmp_path / "given/b"


@pytest.mark.parametrize("name", ["/x/v.txt", r"\x\v.txt", "C:v.txt", r"a\..\..\v.txt"])
def test_on_windows_an_asset_leaves_its_folder_in_more_ways(name):
    assert leads_out(PureWindowsPath(name)) and not leads_out(PureWindowsPath("x/v.txt"))
