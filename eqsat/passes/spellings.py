"""The keywords of `OptimizationPipeline`, which config files have too, as those of `optimize`."""

from collections.abc import Mapping
from typing import Any

from eqsat.errors import InputError

SYNONYMS = {
    "output_nodes": "outputs",
    "protected_nodes": "protected",
    "passes": "only",
    "add_passes": "enable",
    "remove_passes": "disable",
    "cleanup_passes": "cleanup",
}
CLEANS_UP = "run_cleanup_between_passes"

NO_RULES = ("common_subexpression_elimination",)
DEFAULT_CLEANUP = ("constant_folding", "identity_removal")
DEFAULT_DEBUG = "eqsat-debug"


def respelled(given: Mapping[str, Any]) -> dict[str, Any]:
    """Without what is None. CLEANS_UP stays, since the level may be given elsewhere."""
    settings: dict[str, Any] = {}
    for key, value in ((key, value) for key, value in given.items() if value is not None):
        if (name := SYNONYMS.get(key, key)) in settings:
            raise InputError(f"{name} is given twice, under two of its names")
        settings[name] = NO_RULES if key == "passes" and value in ([], ()) else value
    if not isinstance(settings.get(CLEANS_UP), bool | None):
        raise InputError(f"{CLEANS_UP} must be true or false: {settings[CLEANS_UP]!r}")
    if isinstance(settings.get("debug"), bool):
        settings["debug"] = DEFAULT_DEBUG if settings["debug"] else None
    return settings


def cleanup_of(settings: Mapping[str, Any], cleans_up: bool) -> Any:
    by_default = DEFAULT_CLEANUP if settings.get("level") != 0 else ()
    return settings.get("cleanup", by_default) if cleans_up else ()
