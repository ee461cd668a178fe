"""What a node costs."""

from eqsat.costs.kernels import Kernel, Operand
from eqsat.costs.machine import Machine
from eqsat.costs.model import CostModel

__all__ = ["CostModel", "Kernel", "Machine", "Operand"]
