"""python -m benchmarks.scale [GRAPH | GRAPH:SIZE | FOLDER]...

The graphs are deep, wide, functions, ifs, switches and heavy. A folder holds frozen models.
"""

import sys

from benchmarks.scale.measure import main

main(sys.argv[1:])
