"""`eqsat demo`."""

from eqsat.cli.summary import print_summary
from eqsat.cli.terminal import console, working
from eqsat.startup import load_tensorflow


def demo() -> None:
    """Build a small recommender, optimize it, check it and time it."""
    load_tensorflow()
    from eqsat.demo import BATCH, FEATURES, recommender
    from eqsat.options import Options
    from eqsat.pipeline import run

    console.print(f"A recommender that takes {FEATURES} raw numbers and words, at batch {BATCH}.")
    with working("Optimizing"):
        graph, request = recommender()
        options = Options.of(outputs="score", example_inputs=request)
        result = run(graph, None, options, is_timed=True)
    print_summary(result.report)
