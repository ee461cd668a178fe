"""Convolutions with groups or with their channels first, in forms that a CPU runs without XLA."""

from functools import partial
from math import inf

import numpy as np

from rewrites.language import *
from rewrites.layers.samples import CONV_OP
from rewrites.layers.weighted import channel_axis
from rewrites.xla import without_xla

MAX_GROUPS = 64
"""More convolutions of an image would hardly beat the one kernel."""

MERGED_DEPTH = 16
"""Up to so many input channels, a kernel takes little longer than for fewer."""

forms = partial(without_xla, cpu_only=True, priority=Phase.KERNEL_FORMS)

_IMAGE, _FILTER = f32[None, 4, 3, 4], f32[2, 2, 2, 6]
_VOLUME, _CUBE = f32[1, 2, 3, 2, 4], f32[1, 2, 2, 2, 2]
_CONV3D = partial(op.Conv3D, strides=[1, 1, 2, 1, 1], padding="VALID")


def _groups(conv: Node) -> int:
    x, w = conv.inputs
    require(x.dtype.is_full_precision and x.rank == w.rank and w.size, "it is no plain layer")
    groups, rest = divmod(int(x.shape[channel_axis(conv)]), int(w.shape[-2]))
    require(groups and not rest and w.shape[-1] % groups == 0, "the channels do not fit")
    return groups


@computed
def transposed(conv: Node) -> Expr:
    x, w = conv.inputs
    require(channel_axis(conv) != -1, "the channels are last")
    require(_groups(conv) > 1 or conv.op == "Conv3D", "another rule moves the channels")
    order = [0, *range(2, x.rank), 1]
    attrs: dict[str, object] = {"data_format": "".join(conv["data_format"][a] for a in order)}
    for name in conv.attrs.keys() & {"strides", "dilations", "explicit_paddings"}:
        attrs[name] = np.reshape(conv[name], (x.rank, -1))[order].ravel().tolist()
    return op.Transpose(conv(op.Transpose(x, order), w, **attrs), np.argsort(order).tolist())


@forms(
    ROUNDING,
    priority=Phase.CHANNELS_LAST,
    example=[
        case(x=f32[1, 4, 3, 3], w=_FILTER, conv=CONV_OP(data_format="NCHW")),
        case(x=f32[1, 2, 2, 3, 2], w=_CUBE, conv=_CONV3D(data_format="NCDHW")),
    ],
)
def groups_channels_last(x: Tensor, w: Tensor, conv: Like = like("Conv2D", "Conv3D")) -> Rewrite:
    """Also for volumes without groups. Only oneDNN takes the channels first."""
    return conv(x, w).to(transposed(conv)).one_way()


@computed
def by_group(conv: Node, limit: float) -> Expr:
    require(channel_axis(conv) == -1, "the channels are not last")
    require(1 < (groups := _groups(conv)) <= limit, "it has no groups, or too many")
    axis = conv.inputs[0].rank - 1
    xs, ws = (op.Split(axis, x, num_split=groups) for x in conv.inputs)
    return op.Concat(*(conv(xs[at], ws[at]) for at in range(groups)), axis=axis)


@forms(ROUNDING, example=case(x=_IMAGE, w=_FILTER.const, conv=CONV_OP(strides=[1, 2, 1, 1])))
def split_image_groups(x: Tensor, w: Tensor, conv: Like = like("Conv2D")) -> Rewrite:
    return conv(x, w).to(by_group(conv, MAX_GROUPS))


@forms(ROUNDING, example=case(x=_VOLUME, w=_CUBE.const, conv=_CONV3D()))
def split_volume_groups(x: Tensor, w: Tensor, conv: Like = like("Conv3D")) -> Rewrite:
    """Taken whatever it costs: only XLA has a Conv3D with groups."""
    return conv(x, w).to(by_group(conv, inf)).one_way()


@computed
def block_diagonal(conv: Node) -> np.ndarray:
    groups, w = _groups(conv), conv.inputs[1]
    *window, depth, outputs = map(int, w.shape)
    count = max(n for n in range(1, max(MERGED_DEPTH // depth, 1) + 1) if groups % n == 0)
    require(count > 1 and depth > 1, "the groups are deep enough, or single channels")
    is_own = np.arange(count)[:, None, None] == np.arange(outputs) * groups // outputs % count
    blocks = np.where(is_own, w.value[..., None, :, :], 0)
    return blocks.reshape(*window, count * depth, outputs)


@forms(FAST_MATH, example=case(x=f32[1, 3, 3, 8], w=f32[2, 2, 2, 4], conv=CONV_OP()))
def merge_small_groups(x: Tensor, w: Const, conv: Like = like("Conv2D")) -> Rewrite:
    """Zeros keep the groups apart, so an input that is not finite reaches its neighbours."""
    return conv(x, w).to(conv(x, block_diagonal(conv)))
