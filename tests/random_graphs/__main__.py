"""Many more graphs than the tests try, or one of them in full."""

import argparse
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

from eqsat.tfapi.runtime import uses_onednn
from tests.random_graphs.judging import Verdict, judge, replay
from tests.random_graphs.promises import share_saved
from tests.random_graphs.workers import Failure, Worker

PATIENCE = 600
"""Seconds for one graph."""

parser = argparse.ArgumentParser("python -m tests.random_graphs", description=__doc__)
parser.add_argument("first", help="the first seed; without a count, it is replayed and shown")
parser.add_argument("count", type=int, nargs="?")
parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many are judged at once")
arguments = parser.parse_args()
if arguments.count is None:
    replay(arguments.first)
    print("it passes")
    sys.exit()

seeds = map(str, range(int(arguments.first), int(arguments.first) + arguments.count))
verdicts, start = [], time.monotonic()


def tally():
    graphs, failed = sum(v.is_graph for v in verdicts), sum(bool(v.cause) for v in verdicts)
    return f"{len(verdicts)} of {arguments.count} seeds, {graphs} graphs, {failed} failed"


def work(_):
    """In a process of its own, since growing a graph and folding it run kernels too."""
    with closing(Worker(uses_onednn(), PATIENCE)) as worker:
        for seed in seeds:
            verdict = worker(judge, seed)
            if isinstance(verdict, Failure):
                verdict = Verdict(cause=f"while growing or optimizing, {verdict.message}")
            verdicts.append(verdict)
            if verdict.cause:
                print(f"seed {seed}, {verdict.cause}", flush=True)
            if len(verdicts) % 100 == 0:
                print(f"{tally()}, {time.monotonic() - start:.0f} s", file=sys.stderr)


with ThreadPoolExecutor(arguments.jobs) as pool:
    list(pool.map(work, range(arguments.jobs)))
gains = [verdict.gain for verdict in verdicts if verdict.gain]
print(f"{tally()}; {len(gains)} second runs save {share_saved(gains):.2%} on average")
sys.exit(any(verdict.cause for verdict in verdicts))
