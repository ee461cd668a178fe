import gzip
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from eqsat.checking.verdict import Counterexample
from eqsat.errors import InputError
from eqsat.given import LIMITS
from eqsat.requests.request import requests_for
from tests.graph_making import graph_of, x_of
from tests.requests.making import (
    BINARY,
    COLUMNS,
    INPUTS,
    ROWS,
    arrays,
    classify,
    example,
    lines,
    of_rows,
    plain,
    predict,
    read,
    records,
)

BODY = {"signature_name": "serving_default", "instances": ROWS}
LINE, PRETTY = json.dumps(BODY, ensure_ascii=False), json.dumps(BODY, indent=2)
SAVED = {
    "columns": (json.dumps({"inputs": COLUMNS}) + "\n").encode() * 2,
    "bare names": (json.dumps(COLUMNS) + "\n").encode() * 2,
    "no last newline": f"{LINE}\n{LINE}".encode(),
    "byte-order marks": f"{LINE}\n".encode("utf-8-sig") * 2,
    "CRLF and blank lines": f"\r\n{LINE}\r\n\r\n  \r\n{LINE}\r\n\r\n".encode(),
    "PowerShell": f"{LINE}\r\n{LINE}\r\n".encode("utf-16"),
    "pretty": f"{PRETTY}\n{PRETTY}".encode(),
    "a list": json.dumps([BODY, BODY], indent=1).encode(),
    "gzip": gzip.compress(f"{LINE}\n{LINE}\n".encode()),
    "ports": (json.dumps({"inputs": {f"{k}:0": v for k, v in COLUMNS.items()}}) * 2).encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_json_reads_alike_however_it_was_saved(ranker, form):
    Path("DAY.JSON").write_bytes(SAVED[form])
    requests, remarks = read(ranker, "DAY.JSON")
    assert [*map(plain, requests)] == [INPUTS] * 2
    assert [x.dtype for x in requests[0].inputs.values()] == [np.float32, np.int32, object]
    assert remarks == ("2 requests from DAY.JSON",)


def test_a_request_may_straddle_the_chunks_of_a_large_file(ranker):
    Path("day.json").write_text(json.dumps(of_rows(5000), indent=8) * 5)
    assert [len(r.inputs["age"]) for r in read(ranker, "day.json")[0]] == [5000] * 5


def test_the_only_input_needs_no_name():
    graph = graph_of(lambda: -x_of(None, 2))
    bodies = {"instances": [[1, 2]]}, {"inputs": [[3, 4]], "signature_name": "any"}
    requests, _ = read(graph, lines("day.jsonl", *bodies))
    assert [*map(plain, requests)] == [{"x": [[1, 2]]}, {"x": [[3, 4]]}]


def test_labels_are_named_and_ignored(ranker):
    body = {"instances": [row | {"clicked": None} for row in ROWS], "time": "noon"}
    (request,), remarks = read(ranker, lines("day.jsonl", body))
    assert plain(request) == INPUTS
    assert remarks[1] == "'clicked', 'time': ignored, as the model has no such input"


def test_a_folder_is_read_in_order_and_its_strays_are_passed_over(ranker):
    lines("day/b.jsonl", of_rows(3))
    with Path("day/a.NPZ").open("wb") as stream:
        np.savez(stream, **arrays(), label=np.array([{}], object))
    records("day/c", [predict("", **INPUTS)])
    lines("day/response.json", {"outputs": [1]})
    for name in ("._a.npz", ".DS_Store", "Thumbs.db", "README.md"):
        Path("day", name).write_bytes(b"\0\5\x16\7 no request")
    Path("day/_SUCCESS").touch()
    requests, remarks = read(ranker, "day")
    assert [r.name for r in requests] == ["day/a.NPZ", "day/b.jsonl, line 1", "day/c, record 1"]
    assert plain(requests[2]) == INPUTS
    assert remarks[2].startswith("'README.md', 'Thumbs.db', 'response.json': passed over")


@pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB"])
@pytest.mark.parametrize("path", ["shards", "shards/part-*"])
def test_examples_are_grouped_across_shards(ranker, compression, path):
    examples = [example(age) for age in range(7)]
    assert examples[0].endswith(b"\0")
    records("shards/part-00000-of-00002", examples[:4], compression)
    records("shards/part-00001-of-00002", examples[4:], compression)
    requests, remarks = read(ranker, path, batch_size=3)
    assert [plain(r)["examples"] for r in requests] == [examples[:3], examples[3:6], examples[6:]]
    assert {request.signatures for request in requests} == {("parsed",)}
    assert remarks == (f"3 requests from {path}, as 7 records in batches of 3",)


def test_logs_and_bodies_of_classify_hold_examples(ranker):
    log = records("log", [classify("parsed", example(1), example(2, 3))])
    body = {"signature_name": "parsed", "context": {"n": 3}, "examples": [{"age": 2.0}]}
    logged, posted = read(ranker, [log, lines("day.json", body)])[0]
    assert plain(logged) == {"examples": [example(1), example(2, 3)]}
    parsed = tf.train.Example.FromString(*posted.inputs["examples"])
    assert parsed == tf.train.Example.FromString(example(2, 3))


def test_a_dataset_may_have_labels_and_no_end(ranker, monkeypatch):
    monkeypatch.setitem(LIMITS, "example_inputs", (3, 10**6))
    dataset = tf.data.Dataset.from_tensor_slices((INPUTS, [0, 1])).batch(2).repeat()
    requests, remarks = read(ranker, dataset)
    assert [*map(plain, requests)] == [INPUTS] * 3
    assert remarks[0] == "the first 3 requests" and "'labels'" in remarks[1]
    stream = tf.data.TFRecordDataset(records("examples", [example(1)])).repeat()
    requests, _ = read(ranker, stream, batch_size=2)
    assert [*map(plain, requests)] == [{"examples": [example(1)] * 2}] * 3


def test_a_generator_may_fill_one_array_again_and_again(ranker):
    def refilled(request):
        for age in range(2):
            request["age"][:] = age
            yield request

    assert [plain(r)["age"] for r in read(ranker, refilled(arrays()))[0]] == [[0, 0], [1, 1]]


def test_a_long_file_is_read_only_as_far_as_the_limits(ranker, monkeypatch):
    Path("day.jsonl").write_text(f"{LINE}\n" * 5 + "{damaged")
    for limits, count in (((3, 10**6), 3), ((9, 1), 1)):
        monkeypatch.setitem(LIMITS, "example_inputs", limits)
        assert read(ranker, "day.jsonl")[1][0].startswith(f"the first {count} request")


def test_the_typical_request_has_the_median_size(ranker):
    requests, _ = read(ranker, [of_rows(count) for count in (1, 900, 8, 2, 30)])
    assert len(requests_for(requests, "serving_default", ())[0].inputs["age"]) == 8


def test_requests_to_a_signature_that_is_left_out_are_counted(ranker):
    log = records("log", [classify("parsed", example(1)), predict("", **INPUTS)])
    (request,), remarks = read(ranker, log, signatures="serving_default")
    assert plain(request) == INPUTS
    assert remarks[1] == "1 passed over: for a signature that is left out"


def saved(name, **values):
    np.savez(name, **values)
    return name


def written(name, data):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(data)
    return name


def cut_off(name):
    return written(name, Path(records(name, [example(1), example(2)])).read_bytes()[:-5])


def with_second(**changed):
    return lambda: lines("day.jsonl", BODY, of_rows(1, **changed))


REFUSED = {
    r"a.npz: 'word' is an array of objects.*JSON": lambda: saved(
        "a.npz", **arrays() | {"word": np.array(["a", "b"], object)}
    ),
    r"a.npz: 'word' .* loses trailing zeros.*JSON": lambda: saved(
        "a.npz", **arrays(word=[BINARY, b"longer"])
    ),
    r"a.npz: 'examples' .* loses trailing zeros": lambda: saved("a.npz", examples=[example(1)]),
    r"a.npz: 'ids' holds 4294967297, which is no int32": lambda: saved(
        "a.npz", **arrays(ids=[[1, 2**32 + 1]] * 2)
    ),
    r"line 2: 'ids' holds 1.5, which is no int32": with_second(ids=[[1.5, 2]]),
    r"line 2: 'age' holds 1e\+39, which is no float32": with_second(age=[1e39]),
    r"line 2: 'age' must be float32\[None\], but holds null": with_second(age=[None]),
    r"line 2: 'age' .* but holds '1'": with_second(age=["1"]),
    r"line 2: 'word' .* but holds 7": with_second(word=[7]),
    r"line 2: 'ids' .* rows differ in length": with_second(ids=[[1, 2], [3]]),
    r"line 2: 'ids' .* lacks the batch dimension": with_second(ids=[1, 2]),
    r"line 2: '!' is not base64": with_second(word=[{"b64": "!"}]),
    r"line 2: 'age' is given twice": with_second(**{"age:0": [1]}),
    r"line 1: it lacks 'word'.* did you mean 'word'": lambda: lines(
        "a.json", {"age": [1], "ids": [[1, 2]], "words": ["a"]}
    ),
    r"line 1: the model has no signature 'gone'": lambda: lines(
        "a.json", BODY | {"signature_name": "gone"}
    ),
    r"a.json, line 2, column 2: not JSON": lambda: written(
        "a.json", f"{LINE}\n{{'a': 1}}".encode()
    ),
    r"a.json: is not utf-8 text": lambda: written("a.json", LINE.encode("latin-1")),
    r"a.csv: this is not Serving's REST JSON": lambda: written("a.csv", b"age,ids\n1,2"),
    r"a.json: holds no request": lambda: written("a.json", b"\n"),
    r"day: holds no request; it has a.csv": lambda: Path(written("day/a.csv", b"age")).parent,
    r"day/a.npz: cannot be read": lambda: Path(written("day/a.npz", b"PK\3\4")).parent,
    r"examples, record 2: it is damaged or cut off": lambda: cut_off("examples"),
    r"day\*: there is no such file": lambda: "day*",
    r"example_inputs is an iterable that gives no request": lambda: iter(()),
    r"example_inputs must be a path": lambda: 7,
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_wrong_is_refused_with_its_place(ranker, message):
    with pytest.raises(InputError, match=message):
        read(ranker, REFUSED[message]())


def test_records_need_an_input_of_strings():
    with pytest.raises(InputError, match=r"examples, record 1: .* one string input"):
        read(graph_of(lambda: -x_of(None)), records("examples", [example(1)]))


WORDS = graph_of(lambda: x_of(None, dtype=tf.string, name="file"))
NAMES = (f"{number}{suffix}" for number in itertools.count() for suffix in (".npz", ".json"))


@given(st.lists(st.binary(max_size=4).map(lambda data: data.replace(b"\1", b"\0")), max_size=4))
def test_a_counterexample_keeps_every_byte(words):
    found = Counterexample({"file": np.array(words, object)})
    for name in itertools.islice(NAMES, 2):
        found.save(name)
        assert plain(*read(WORDS, name)[0]) == {"file": words}
