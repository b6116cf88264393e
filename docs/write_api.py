"""Write docs/api.md from the docstrings and the command line's own help: `make docs`. A test keeps it current."""

import annotationlib
import argparse
import dataclasses
import enum
import functools
import html
import importlib
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lyapswitch
from lyapswitch import cli

PACKAGES = ("lyapswitch", "lyapswitch.optim", "lyapswitch.sweeps")
RETURNED = (  # classes that users receive and never build
    "lyapswitch.reporting.rate:Rate",
    "lyapswitch.exporters.functions:Exportable",
    "lyapswitch.simulation.trajectory:Trajectory",
)
HEADER = """# API reference

Every public name and every command. This page is written from the docstrings by `make docs`.
"""


def signature(function: Any) -> str:
    """Without annotations, which the text explains."""
    whole = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    own = [p.replace(annotation=p.empty) for p in whole.parameters.values() if p.name not in ("self", "cls")]
    return str(inspect.Signature(own))


def described(thing: Any) -> str:
    """A docstring as Markdown: the items under `Args:` and the like become a list."""
    parts = []
    for block in (inspect.getdoc(thing) or "").split("\n\n"):
        if section := re.match(r"(Args|Attributes|Returns|Raises):\n(.*)", block, re.S):
            items = [" ".join(item.split()) for item in re.split(r"\n(?=\S)", textwrap.dedent(section[2]))]
            if section[1] in ("Args", "Attributes"):
                block = "\n".join(re.sub(r"^([\w, *]+):", r"- `\1`:", item) for item in items)
            else:
                block = f"**{section[1]}** {' '.join(items)}"
        parts.append(block)
    return "\n\n".join(parts)


def family(kind: type) -> list[type]:
    """The class and its bases; for a certificate, also those of each kind of certificate."""
    kinds = [kind]
    for each in kinds if kind is lyapswitch.Certificate else ():
        kinds += sorted(each.__subclasses__(), key=lambda child: child.__name__)
    ours = [base for each in kinds for base in each.__mro__ if base.__module__.startswith("lyapswitch")]
    return [base for base in dict.fromkeys(ours) if base is kind or not base.__module__.startswith("lyapswitch.core")]


def members(kind: type) -> Iterator[str]:
    """A row for each public method and property."""
    found: dict[str, list[Any]] = {}
    for base in family(kind):
        for name, member in vars(base).items():
            if name[0] != "_" and (
                inspect.isroutine(member) or isinstance(member, property | functools.cached_property)
            ):
                found.setdefault(name, []).append(getattr(base, name))
    for name, versions in sorted(found.items()):
        if re.search(rf"^    {name}:", inspect.getdoc(kind) or "", re.M):  # it is among the class's attributes
            continue
        member = next(filter(inspect.getdoc, versions), versions[0])
        text = " ".join(described(member).replace("\n- ", "<br>").replace("\n\n", "<br>").split()).replace("|", "\\|")
        yield f"| `{name}{signature(member) if callable(member) else ''}` | {text} |"


def entry(name: str, thing: Any) -> list[str]:
    if inspect.isfunction(thing):
        return [f"### `{name}`", f"`{name}{signature(thing)}`", described(thing)]
    if not inspect.isclass(thing):
        return [f"### `{name}`", f"`{thing!r}`"]
    parts = [f"### `{name}`", described(thing)]
    if issubclass(thing, enum.Enum):
        return [*parts, "Values: " + ", ".join(f"`{value}`" for value in thing) + "."]
    if dataclasses.is_dataclass(thing) and thing is not lyapswitch.Certificate:
        parts.append("Fields: " + ", ".join(f"`{f.name}`" for f in dataclasses.fields(thing) if f.name[0] != "_") + ".")
    elif "__init__" in vars(thing) and thing.__module__.startswith("lyapswitch.optim"):
        parts.insert(1, f"`{name}{signature(thing.__init__)}`")
    rows = list(members(thing))
    return [*parts, "\n".join(["| Member | Meaning |", "|---|---|", *rows])] if rows else parts


def command(name: str) -> list[str]:
    module, parser = importlib.import_module(f"lyapswitch.cli.{name}"), argparse.ArgumentParser(add_help=False)
    module.add_arguments(parser)
    rows = []
    for action in parser._actions:
        value = action.metavar or (", ".join(action.choices) if action.choices else "")
        meaning = html.escape((action.help or "") % vars(action), quote=False)
        rows.append(f"| `{' '.join([*action.option_strings, value]).strip()}` | {meaning} |")
    table = "\n".join(["| Argument | Meaning |", "|---|---|", *rows])
    return [f"### `lyapswitch {name}`", f"{module.__doc__} {parser.epilog or ''}".strip(), table]


def page() -> str:
    for module in pkgutil.iter_modules(importlib.import_module("lyapswitch.checking.kinds").__path__):
        importlib.import_module(f"lyapswitch.checking.kinds.{module.name}")
    parts = [HEADER.strip(), "## Commands", *(part for name in cli.COMMANDS for part in command(name))]
    for package in map(importlib.import_module, PACKAGES):
        parts.append(f"## `{package.__name__}`")
        for name in sorted(package.__all__, key=lambda name: (name[0].isupper(), name)):
            parts += entry(name, getattr(package, name))
        if package is lyapswitch:
            parts += [part for name in RETURNED for part in entry(name.partition(":")[2], pkgutil.resolve_name(name))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
