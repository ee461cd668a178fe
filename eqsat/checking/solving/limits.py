"""What a proof of ROUNDING may rest on beside algebra. docs/proofs.md explains each."""

from typing import Literal

Limit = Literal["headroom", "enumeration"]

LIMITS: dict[Limit, str] = {
    "headroom": "for values that leave headroom",
    "enumeration": "with NaN and overflow tried on 65,536 values",
}
