from eqsat.graphs.controls import without_implied_controls
from tests.graphs.nodes import flat

TEXTS = {"x": "Placeholder", "check": "CheckNumerics x", "done": "NoOp ^check"}


def inputs_of_y(opaque=(), **texts):
    return without_implied_controls(flat(**TEXTS, **texts), opaque)["y"].input


def test_a_wait_for_what_a_node_is_computed_from_goes():
    assert inputs_of_y(h="Neg check", y="Neg h ^done") == ["h"]


def test_any_other_wait_stays():
    assert inputs_of_y(y="Neg x ^done") == ["x", "^check"]
    assert inputs_of_y({"h"}, h="Neg check", y="Neg h ^done") == ["h", "^check"]
    assert inputs_of_y(h="ZerosLike check", y="Neg h ^done") == ["h", "^check"]
    assert inputs_of_y(h="Switch check x", y="Neg h ^done") == ["h", "^done"]
