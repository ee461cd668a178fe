"""Many more graphs than the tests try: `python -m tests.random_graphs FIRST_SEED COUNT`."""

import sys
from collections import Counter
from random import Random

from tests.random_graphs.programs import Unfit
from tests.random_graphs.promises import check_promises, share_saved
from tests.random_graphs.strategy import random_graph

LEVELS = (2, 1, 2, 3, 2, 1, 2, 3, 2, 0)

first, count = map(int, sys.argv[1:])
tally, gains = Counter(), []
for seed in range(first, first + count):
    print(f"seed {seed}", end="\r", file=sys.stderr)  # TensorFlow may abort the process.
    try:
        case = random_graph(Random(seed))
    except Unfit:
        continue
    level = LEVELS[seed % len(LEVELS)]
    try:
        gains.append(check_promises(case, level))
    except Exception as error:  # Whatever it is, it is this seed's finding.
        tally["failed"] += 1
        print(f"seed {seed}, level {level}: {type(error).__name__}: {error}"[:300], flush=True)
    tally["graphs"] += 1
print(dict(tally), f"a second run saves {share_saved(gains):.2%} on average")
sys.exit(bool(tally["failed"]))
