"""Repeated tensors for the rules' examples."""

from rewrites.language import *
from rewrites.language.examples import Spec

CANDIDATES, OWNERS = f32[None, 4], i32[5].between(0, 2)
COUNT = op.Shape(CANDIDATES)[0, ...]


def per_candidate(x: Spec) -> Op:
    return op.Tile(x, op.Pack(COUNT, *[1] * (len(x.shape or ()) - 1)))


def picked(x: Expr) -> Op:
    return op.GatherV2(x, OWNERS, 0)
