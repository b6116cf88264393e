"""Filling in the templates."""

from collections.abc import Callable
from typing import Any

import yaml
from matplotlib.figure import Figure

from lyapswitch.reporting.pictures.figure import try_png
from lyapswitch.results.pages import embedded, templates

MOST_SHOWN = 400  # numbers of a list or a matrix in a problem


def render(template: str, **values: Any) -> str:
    return templates(__package__).get_template(template).render(**values)


def drawn(plot: Callable[[], Figure]) -> list[str]:
    """The picture as a page holds it, or none if it cannot be drawn."""
    picture = try_png(plot)
    return [embedded(picture)] if picture else []


class _Dumper(yaml.SafeDumper):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (every value is text, so none needs quotes)


def problem_text(source: dict[str, Any]) -> str:
    """A problem's document as YAML, with its large matrices left out."""

    def size(value: Any) -> int:
        return sum(map(size, value)) if isinstance(value, list) else isinstance(value, str)

    def shortened(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shortened(child) for key, child in value.items()}
        if isinstance(value, list):
            return list(map(shortened, value)) if size(value) <= MOST_SHOWN else f"({size(value):,} values, not shown)"
        return "" if value is None else value

    return yaml.dump(shortened(source), None, _Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None)
