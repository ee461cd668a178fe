import re
from pathlib import Path, PurePath
from types import MappingProxyType

import numpy as np
import pytest

from eqsat.errors import InputError
from eqsat.options import Options


@pytest.mark.parametrize(
    ("name", "given", "kept"),
    [
        ("outputs", "y", ("y",)),
        ("outputs", iter("ab"), ("a", "b")),
        ("level", None, 2),
        ("batch_size", np.int64(8), 8),
        ("time_limit", 5, 5.0),
        ("profile", "a.json", Path("a.json")),
        ("log_file", PurePath("a.log"), Path("a.log")),
        ("op_libraries", [PurePath("a.so")], (Path("a.so"),)),
        ("custom_layers", ["a.py", "a.b", np], (Path("a.py"), "a.b", np)),
        ("calibration", "folder", (Path("folder"),)),
        ("priorities", MappingProxyType({"a": -1}), {"a": -1}),
    ],
)
def test_what_a_setting_becomes(name, given, kept):
    assert getattr(Options.of(**{name: given}), name) == kept


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        ("level", "2", " must be a whole number, not '2'"),
        ("level", True, " must be a whole number, not True"),
        ("level", 4, " must be one of 0, 1, 2, 3: 4"),
        ("inline", ["xla", "all"], " must be one of noinline, "),
        ("threads", 0, " must be at least 1, not 0"),
        ("max_error", float("nan"), " must be at least 0, not nan"),
        ("max_error", "1", " must be a number, not '1'"),
        ("verify", 0, " must be true or false, not 0"),
        ("outputs", ["y", 1], " must be text, not 1"),
        ("op_libraries", 1, " must be a path, not 1"),
        ("pin", ["a"], " must be a mapping from names, not ['a']"),
        ("op_costs", {"Abs": "1"}, ": 'Abs' must be a number: '1'"),
        ("can_fold", "f", " must be a function, not 'f'"),
        ("custom_layers", {"a": 1}, " must be a Python file or a module, not {'a': 1}"),
        ("calibration", 1, " must be a path, a dict of inputs, or an iterable of such, not 1"),
        ("calibration", map(int, "x"), ": Value error, invalid literal"),
        ("metric", 1, " must be a name, a function or a Python file, not 1"),
    ],
)
def test_a_bad_setting_is_named_with_its_cause(name, given, cause):
    with pytest.raises(InputError, match=re.escape(name + cause)):
        Options.of(**{name: given})
