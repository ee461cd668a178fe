import tensorflow as tf

from eqsat.checking.differential.coverage import Coverage
from eqsat.files import Model
from eqsat.running.subjects import graph_subject
from eqsat.running.tables import LOG, tables_of
from tests.checking.graphs import graph


def test_the_log_is_one_table_however_many_branches_write_it():
    """Reading each handle would cost a pass over the whole graph, and fail."""

    def body(x):
        return sum(tf.cond(x > limit, lambda: x, lambda: -x) for limit in (1.0, 2.0))

    coverage = Coverage(graph_subject(Model(graph(body, x=[])), (), ["y"]))
    assert len(coverage.notes) == 4
    assert [*tables_of(coverage.subject.graph)] == [LOG]
