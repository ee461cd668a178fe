"""The one place that runs a model: its calls, its state, and the processes that serve it."""

from collections.abc import Mapping

import numpy as np

Feeds = Mapping[str, np.ndarray]
