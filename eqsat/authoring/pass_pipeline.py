"""`optimize`, under the names that users of pass pipelines know."""

from collections.abc import Mapping
from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Any

from eqsat.config import Config, read_config
from eqsat.errors import InputError
from eqsat.passes.registry import PassRegistry
from eqsat.paths import RESULT, guarded, will_write
from eqsat.pipeline import optimize, optimize_file
from eqsat.reports.report import Report
from eqsat.tfapi import GraphDef


class OptimizationPipeline:
    """Optimizes `input_graph` or `graph_def` with the built-in rules and the registered passes.

    `config` is a JSON file or a mapping with the same keys; the arguments win over it. Further
    keywords are those of `optimize`, and `output_nodes`, `protected_nodes`, `passes`, `add_passes`,
    `remove_passes`, `cleanup_passes` and `run_cleanup_between_passes`.
    """

    def __init__(
        self,
        input_graph: str | PathLike[str] | None = None,
        output_graph: str | PathLike[str] | None = None,
        *,
        graph_def: GraphDef | None = None,
        config: Mapping[str, Any] | str | PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        if input_graph is not None and graph_def is not None:
            raise InputError("give input_graph or graph_def, not both")
        arguments = {"input_graph": input_graph, "output_graph": output_graph, **settings}
        with guarded() as self._files:
            if isinstance(config, str | PathLike):
                base = read_config(Path(config))
            else:
                base = Config.of(config or {})
            self._config = base.merged(Config.of(arguments))
        source = self._config.source if graph_def is None else graph_def
        if source is None:
            raise InputError("the pipeline needs input_graph or graph_def")
        self._source: Path | GraphDef = source
        self.report: Report | None = None
        """That of the last run."""

    def run(self) -> GraphDef:
        """The optimized graph, which is also written to `output_graph` if that is given."""
        target, settings = self._config.target, dict(self._config.settings)
        settings["rules"] = [*PassRegistry.passes().values(), *settings.get("rules", ())]
        with guarded(deepcopy(self._files)):
            if isinstance(self._source, Path):
                result = optimize_file(self._source, target, **settings)
            else:
                if target:
                    will_write(target, RESULT)
                result = optimize(self._source, **settings)
                if target:
                    result.save(target, force=settings.get("force", False))
        self.report = result.report
        return result.graph_def
