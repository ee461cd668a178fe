import pytest

from eqsat.breakdown.measuring import measure
from eqsat.options import Options
from tests.breakdown.models import save_calls_and_loops, subject


@pytest.fixture(scope="session")
def nested(tmp_path_factory):
    """A model of calls and loops, and what was measured of it."""
    model = subject(save_calls_and_loops(tmp_path_factory.mktemp("nested") / "model"))
    return model, measure([model], Options(), 0)
