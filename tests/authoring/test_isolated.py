import os

RULES = """
import os, resource
from eqsat.checking.solving import kernels
from eqsat.rules import *

def execute_op(node, *rest, execute=kernels.execute_op):
    if node.op == "Softsign":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.abort()
    return execute(node, *rest)

if os.getpid() != PARENT:
    kernels.execute_op = execute_op

@rule(EXACT, example=case(x=f32[3]))
def aborts(x):
    return op.Softsign(op.Identity(x)).to(op.Softsign(x))

@rule(EXACT, example=case(x=f32[3]))
def comes_after(x):
    return op.Sin(op.Identity(x)).to(op.Sin(x))
"""


def test_a_kernel_that_aborts_costs_only_its_own_rule(eqsat_command, tmp_path):
    (tmp_path / "rules.py").write_text(RULES.replace("PARENT", str(os.getpid())))
    status, out, _ = eqsat_command("rules", "check", tmp_path / "rules.py", "--graphs", 2)
    first, second, total = out.splitlines()
    assert first.startswith("untested aborts") and "crashed (Aborted)" in first
    assert second.startswith("passed   comes_after")
    assert (status, total) == (3, "1 passed, 1 untested")
