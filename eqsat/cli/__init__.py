"""The command line. TensorFlow is imported inside the commands, so that --help need not wait."""

import sys
import traceback

from eqsat.cli.app import app
from eqsat.cli.ending import ended_by_signals, supervised_under_a_cap
from eqsat.cli.terminal import fail
from eqsat.errors import EqsatError, UnverifiedError, VerificationError
from eqsat.resources import naming_shortages

EXIT_STATUS: dict[type, int] = {VerificationError: 1, UnverifiedError: 3}
"""Any other error is bad input or a lack of resources, 2."""
OWN_FAULT = 4
"""Python's own status for it would be 1, which means "different"."""


def main() -> None:
    try:
        with supervised_under_a_cap(), ended_by_signals(), naming_shortages():
            app(prog_name="eqsat")
    except EqsatError as error:
        fail(error)
        sys.exit(EXIT_STATUS.get(type(error), 2))
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException:
        traceback.print_exc()
        sys.exit(OWN_FAULT)
