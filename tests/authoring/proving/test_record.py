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
    "bag_as_product": "Where",
    "concat_arithmetic": "Where",
    "concat_crosses": "RaggedRange, Where",
    "concat_gathers": "Where",
    "concat_of_indicators": "RaggedRange, Where",
    "concat_places": "Where",
    "concat_repeats": "RaggedRange, Range, Tile",
    "concat_uniform": "Fill, Where",
    "concat_within_rows": "Where",
    "count_rows_once": "UnsortedSegmentSum",
    "counted_cross": "SparseCross",
    "cross_without_gaps": "SparseCross",
    "embedded_cross": "SparseCross",
    "first_of_sorted": "TopKV2",
    "gather_from_table": "Unique",
    "keep_rows_wide": "Where",
    "leave_rows_empty": "Where",
    "look_up_one_id_a_row": "Where",
    "narrowed_segment_ids": "SparseSegmentSum",
    "one_hot_times_weights": "SparseSegmentSumWithNumSegments",
    "one_value_a_row": "SparseToDense",
    "pack_bags": "RaggedRange, Where",
    "pack_crosses": "Fingerprint, SparseCross",
    "pack_defaults": "RaggedRange, Where",
    "pack_segments": "RaggedRange, Where",
    "public_slice": "Slice, XlaDynamicSlice",
    "public_update_slice": "TensorStridedSliceUpdate, XlaDynamicUpdateSlice",
    "read_distinct_rows": "UniqueV2",
    "reduce_from_table": "SparseSegmentMean, Unique",
    "repeat_by_ranges": "RaggedRange, Range, Tile",
    "select_default_row": "Where",
    "sparse_reshape_nothing": "SparseReshape",
    "sum_without_filling": "Where",
    "top_by_blocks": "TopKV2",
    "unary_into_table": "ComplexAbs",
    "widened_segment_ids": "SparseSegmentSum",
    "work_before_repeat": "UnsortedSegmentSum",
}
"""Each with the ops that it needs, and that have no meaning."""

UNBOUNDED = ["split_layer", "split_biased_layer", "product_by_parts"]
"""The prover finds no bound for a part of a sum of products of two inputs."""

TOO_HARD = {"cast_of_bounded", "concat_preparation", "pack_buckets", "pack_hashes"}
"""All their ops have meanings, but the solver does not settle them."""

FOLDED = "clipping_into_table"
"""The prover sees its table only as rounded numbers."""

SHARE = 32
"""One rule in so many is proved within all of its bounds, and the others on their first example."""


def test_the_record_is_current_and_proves_all_but_these():
    stale = [rule.name for rule, proof in RECORD.items() if proof is None]
    assert not stale, "run: python -m benchmarks.proofs record"
    unproved = {rule.name: proof.reason for rule, proof in RECORD.items() if not proof}
    assert all("finite value infinite" in unproved.pop(name) for name in UNBOUNDED)
    assert all("the bits" in unproved.pop(name) for name in TOO_HARD)
    assert "over the reals" in unproved.pop(FOLDED)
    assert unproved == {name: f"{ops} has no meaning here" for name, ops in UNDECIDED.items()}


@pytest.mark.parametrize("rule", PROVED, ids=lambda rule: rule.name)
def test_it_is_still_proved(rule):
    is_varied = crc32(rule.name.encode()) % SHARE == 0
    proof = prove_rule(rule) if is_varied else OnFirstExample(rule).proof()
    assert proof, "\n".join([proof.reason, *proof.details])
    assert set(proof.bounds.limits) <= set(RECORD[rule].bounds.limits)
