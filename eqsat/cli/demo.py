"""`eqsat demo`."""

from eqsat.cli.summary import print_summary
from eqsat.cli.terminal import console, working
from eqsat.startup import load_tensorflow


def demo() -> None:
    """Build a small ranking model, optimize it, check it and time it."""
    load_tensorflow()
    from eqsat.demo import BATCH, TOWERS, ranking_model
    from eqsat.options import Options
    from eqsat.pipeline import run

    console.print(f"A ranking model with nested concats and {TOWERS} towers, at batch {BATCH}.")
    with working("Optimizing"):
        graph, request = ranking_model()
        options = Options.of(outputs="score", example_inputs=request)
        result = run(graph, None, options, is_timed=True)
    print_summary(result.report)
