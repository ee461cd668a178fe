"""A report's data as HTML, with no script and nothing to fetch."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from rich.filesize import decimal

from eqsat.reports import layout, precision, profile, wording
from eqsat.reports.latency import Speed, duration

BATCH_CHANGES = 300
"""The pairs of pictures that the models of a batch share between them."""


def page_html(data: dict[str, Any]) -> str:
    """A whole page, for a model or for a batch."""
    return _templates().get_template("page.html").render(data=data, batch_changes=BATCH_CHANGES)


def notebook_html(data: dict[str, Any]) -> str:
    """A folded form of a model's page, whose styles touch nothing around it."""
    return _templates().get_template("notebook.html").render(data=data)


@cache
def _templates() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined  # Most runs make no page.

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(layout=layout, wording=wording, precision=precision, profile=profile)
    templates.globals.update(Speed=Speed, line=_line)
    templates.filters.update(number="{:,}".format, size=decimal, duration=duration)
    templates.filters.update(ranked=_ranked, cost=_cost, change=_change, tail=_tail)
    return templates


def _ranked(models: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(models, key=lambda model: wording.rank(model["report"]))


def _cost(cost: float, objective: str) -> str:
    if objective == "latency":
        return profile.brief(cost / 1e6)
    return decimal(round(cost)) if objective == "size" else f"{cost:,.0f} nodes"


def _change(before: float, after: float) -> str:
    if not before or abs(after / before - 1) < 0.0005:
        return "no change" if before or not after else ""
    return f"{after / before - 1:+.1%}".replace("-", "\N{MINUS SIGN}")


def _tail(name: str, length: int) -> str:
    """Names differ at their ends."""
    return name if len(name) <= length else f"…{name[1 - length :]}"


def _line(values: Sequence[int], width: int, height: int) -> str:
    """The points of a line chart whose vertical axis starts at 0."""
    values = [*values, *values] if len(values) == 1 else values
    step, scale = width / (len(values) - 1), height / max(*values, 1)
    return " ".join(f"{at * step:.1f},{height - n * scale:.1f}" for at, n in enumerate(values))
