"""A rule that the reference calls proved must stay so."""

from zlib import crc32

import pytest

from eqsat.authoring.proving.prove import prove_rule
from eqsat.authoring.proving.record import recorded
from eqsat.authoring.reference import identity
from rewrites.registry import built_in_rules
from tests.authoring.proving.provers import OnFirstExample

RECORD = {rule: recorded(rule, identity(rule)) for rule in built_in_rules()}
PROVED = [rule for rule, proof in RECORD.items() if proof]

UNDECIDED = {
    "first_of_sorted": "TopKV2",
    "keep_rows_wide": "Where",
    "leave_rows_empty": "Where",
    "look_up_one_id_a_row": "Where",
    "narrowed_segment_ids": "SparseSegmentSum",
    "one_hot_times_weights": "SparseSegmentSumWithNumSegments",
    "read_distinct_rows": "UniqueV2",
    "reduce_from_table": "SparseSegmentMean, Unique",
    "sparse_reshape_nothing": "SparseReshape",
    "top_by_blocks": "TopKV2",
    "unary_into_table": "ComplexAbs",
    "widened_segment_ids": "SparseSegmentSum",
    "work_before_repeat": "UnsortedSegmentSum",
}
"""Each with the ops that it needs, and that have no meaning."""

UNBOUNDED = ["split_layer", "split_biased_layer"]
"""The prover finds no bound for a part of a sum of products of two inputs."""

TOO_HARD = {"cast_of_bounded", "concat_of_indicators", "pack_buckets", "pack_hashes"}
"""All their ops have meanings, but the solver does not settle them."""

SHARE = 32
"""One rule in so many is proved within all of its bounds, and the others on their first example."""


def test_the_record_is_current_and_proves_all_but_these():
    stale = [rule.name for rule, proof in RECORD.items() if proof is None]
    assert not stale, "run: python -m benchmarks.proofs record"
    unproved = {rule.name: proof.reason for rule, proof in RECORD.items() if not proof}
    assert all("finite value infinite" in unproved.pop(name) for name in UNBOUNDED)
    assert all("the bits" in unproved.pop(name) for name in TOO_HARD)
    assert unproved == {name: f"{ops} has no meaning here" for name, ops in UNDECIDED.items()}


@pytest.mark.parametrize("rule", PROVED, ids=lambda rule: rule.name)
def test_it_is_still_proved(rule):
    is_varied = crc32(rule.name.encode()) % SHARE == 0
    proof = prove_rule(rule) if is_varied else OnFirstExample(rule).proof()
    assert proof, "\n".join([proof.reason, *proof.details])
    assert set(proof.bounds.limits) <= set(RECORD[rule].bounds.limits)
