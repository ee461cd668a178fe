"""Writing counted loops out as scans, so that rules see through them, and back again.

rewrites/language/scans.py says what a scan is.
"""

from eqsat.functions.loops.closing import close_loops
from eqsat.functions.loops.opening import open_loops, opens_loops

__all__ = ["close_loops", "open_loops", "opens_loops"]
