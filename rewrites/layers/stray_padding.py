"""Another spelling for a Pad that oneDNN would merge into the convolution after it, and get wrong.

The merged kernel drops the padding of the batch and of the channels, and a Conv3D's own. A PadV2
is never merged. Selection takes it wherever the optimization has brought the two ops together.
"""

from collections.abc import Mapping, Sequence

from rewrites.language import *
from rewrites.layers.samples import CONV_OP, IMAGE

stray = RuleSet("stray_padding", priority=90)

MERGING = frozenset({"Conv2D", "Conv3D"})


def is_dropped(conv: str, attrs: Mapping[str, object], pads: Sequence[int] | None) -> bool:
    """Whether the merged kernel may lose some padding. `pads` is flat, or None if not known."""
    if attrs["padding"] != "VALID":
        return conv == "Conv3D"
    if pads is None:
        return True
    channels = pads[-2:] if attrs["data_format"] in ("NHWC", "NDHWC") else pads[2:4]
    return any(pads[:2]) or any(channels)


@computed
def goes_astray(conv: Node, pads: Value) -> bool:
    return is_dropped(conv.op, conv.attrs, pads.ints if pads.is_const else None)


_DEEPER = [[0, 0], [1, 1], [1, 1], [0, 2]]
_CONV = {"x": IMAGE, "w": f32[3, 3, 5, 2], "conv": CONV_OP(padding="VALID")}
_SAME = _CONV | {"conv": CONV_OP()}


@stray(EXACT, example=case(pads=_DEEPER, **_CONV), declines=case(pads=_DEEPER, **_SAME))
def pad_apart_from_conv(x: Tensor, pads: Tensor, w: Tensor, conv: Like = like(MERGING)) -> Rewrite:
    padded = op.Pad(x, pads)
    found = together(padded, conv(padded, w))
    return found.to([op.PadV2(x, pads, 0), None]).when(goes_astray(conv, pads))


@stray(
    EXACT,
    example=case(pads=_DEEPER, waits=[-f32[2]], **_CONV),
    declines=case(pads=_DEEPER, waits=[-f32[2]], **_SAME),
)
def pad_apart_from_waiting_conv(
    x: Tensor, pads: Tensor, w: Tensor, waits: Many, conv: Like = like(MERGING)
) -> Rewrite:
    padded = op.Pad(x, pads)
    found = together(padded, conv(op.After(padded, *waits), w))
    return found.to([op.PadV2(x, pads, 0), None]).when(goes_astray(conv, pads))
