"""A loop as rules see it: its body stands in the graph, between ops that open and end it.

| Op | Value |
|---|---|
| `ScanStep(count, loop=)` | The number of the round, from 0 to `count - 1` |
| `ScanItem(xs, step)` | `xs[step]`, where `xs` has exactly `count` rows |
| `ScanState(start, step, slot=)` | A variable at the start of the round |
| `ScanLoop(step, state, next, ...)` | None; it ties each state to its value in the next round |
| `ScanStack(x, loop, count)` | The values of `x` in all rounds |
| `ScanLast(x, loop)` | Its value in the last round; zeros if there is no round |
| `ScanFinal(state, loop)` | The state after the last round |
| `ScanChoice(selector, *loops, *xs)` | The `x` of the branch that is taken, for lower precision |

With `stops`, the count is only an estimate: there is a round as long as the first state is true.
Such a loop has states and finals alone. A state keeps the shape of its start, unless `varies` gives
a typical size for each axis that may change and -1 for the others, or an unknown rank.

Whatever does not depend on the step is outside the loop. So checks and random draws wait for the
step, and under `may_skip`, where there may be no round, so does all that could fail. The loop waits
for the checks in it, and keeps its `parallel` iterations. These ops never reach a file.
"""

from rewrites.ops import names

STEP, ITEM, STATE, LOOP = "ScanStep", "ScanItem", "ScanState", "ScanLoop"
STACK, LAST, FINAL, CHOICE = "ScanStack", "ScanLast", "ScanFinal", "ScanChoice"

ENDS = names(f"{STACK} {LAST} {FINAL}")
CLOSING = ENDS | {LOOP, CHOICE}
"""They read what lies in the loop, and stand behind it."""
SCANS = CLOSING | {STEP, ITEM, STATE}
