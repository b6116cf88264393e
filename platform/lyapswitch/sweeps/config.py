"""What a study runs, and the YAML file that says so."""

import json
import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from lyapswitch.core import documents, yaml_files
from lyapswitch.core.documents import Node
from lyapswitch.results.study import EVENTS, FIXED_MODES, SWITCHED

METHODS = (*FIXED_MODES, "cosine", *SWITCHED)
ACTIVATIONS = {"relu": "ReLU", "tanh": "Tanh", "gelu": "GELU", "sigmoid": "Sigmoid"}
LOSSES = ("cross_entropy", "squared")
DATASETS = ("mnist", "fashion_mnist", "blobs")
MAX_RATES = 200
MAX_SEEDS = 1000
MAX_STEPS = 1_000_000
MAX_HIDDEN = 65_536
MAX_EXAMPLES = 100_000_000
MAX_SHOCKS = 20
MAX_GRID_STEPS = 10**9


def rounded(rate: float) -> float:
    """Six digits, so that a rate has one spelling on every machine."""
    return float(f"{rate:.6g}")


def grid(lowest: float, highest: float, per_decade: int) -> tuple[float, ...]:
    count = max(1, round(per_decade * math.log10(highest / lowest)))
    return tuple(sorted({rounded(lowest * (highest / lowest) ** (i / count)) for i in range(count + 1)}))


@dataclass(frozen=True)
class Config:
    """The default study. `read_config` makes others, and checks them."""

    methods: tuple[str, ...] = METHODS
    rates: tuple[float, ...] = grid(1e-4, 1e2, 2)
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    steps: int = 600
    batch_size: int | None = 64
    """None trains on every example at once."""
    train_size: int | None = None
    dataset: str = "mnist"
    model: str = "mlp"
    hidden: int = 128
    activation: str = "relu"
    loss: str = "cross_entropy"
    refine: tuple[str, ...] = EVENTS
    tolerance: float = 0.05
    shocks: tuple[float, ...] = (1.0, 4.0, 16.0)
    origin: Mapping[str, Node] = field(default_factory=dict, compare=False, repr=False)
    """Where each key was written: for later messages, and to find the user's modules beside the file."""

    def to_json(self) -> str:
        """JSON, which `read_config` reads back."""
        values = asdict(replace(self, origin={}))
        del values["origin"]
        return json.dumps(values | {"batch_size": self.batch_size or "full", "train_size": self.train_size or "full"})

    def place(self, key: str) -> Node:
        return self.origin.get(key, Node(None, "the config", key))


QUICK = Config(rates=grid(1e-3, 1e2, 1), seeds=(0, 1, 2), steps=260, hidden=32, refine=("collapse",), tolerance=0.2)


def read_config(source: str | os.PathLike[str] | Mapping[str, Any] | None = None, *, quick: bool = False) -> Config:
    """A YAML file or a mapping. What it leaves out comes from the default study, or from the quick one."""
    if source is None or isinstance(source, Mapping):
        root = documents.wrap(source or {}, "the config")
    else:
        root = yaml_files.read(Path(source))
    if root.value is None:
        root.fail("is empty; to run the default study, give no config")
    nodes = root.mapping(_READERS)
    config = replace(QUICK if quick else Config(), origin=nodes, **{key: _READERS[key](nodes[key]) for key in nodes})
    total = len(config.methods) * len(config.rates) * len(config.seeds) * config.steps
    if total > MAX_GRID_STEPS:
        root.fail(f"the grid holds {total:,} steps, past the limit of {MAX_GRID_STEPS:,}; use fewer seeds or rates")
    return config if set(config.methods) & set(SWITCHED) else replace(config, shocks=())


def _number(node: Node, lowest: float, highest: float) -> float:
    text = node.text().strip().replace("−", "-")
    if "," in text:
        node.fail(f"'{text}' holds a comma; write a decimal point, no thousands separator, and a list as [a, b]")
    try:
        value = float(text)
    except ValueError:
        node.fail(f"expected a number such as 64, 0.1 or 1e-3, found '{text[:60]}'")
    if not lowest <= value <= highest:
        hint = "; if that is half of a decimal comma, write a point" if text == "0" and node.key[-1] == "]" else ""
        node.fail(f"must be between {lowest:,} and {highest:,}, not {text[:60]}{hint}")
    return value


def _whole(node: Node, lowest: int, highest: int) -> int:
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", node.text().strip()):
        node.fail(f"'{node.text()}' could be read in two ways; write it with no point")
    if not (value := _number(node, lowest, highest)).is_integer():
        node.fail(f"expected a whole number, found '{node.text()}'")
    return int(value)


def _several[T](node: Node, read: Callable[[Node], T], most: int, fewest: int = 1) -> tuple[T, ...]:
    items = [node] if isinstance(node.value, str) else node.items()
    if not fewest <= len(items) <= most:
        node.fail(f"give between {fewest} and {most:,} values, not {len(items):,}")
    values: list[T] = []
    for item in items:
        if (value := read(item)) in values:
            item.fail(f"'{item.text()}' is given twice; keep one")
        values.append(value)
    return tuple(values)


def _words(node: Node, options: tuple[str, ...], fewest: int) -> tuple[str, ...]:
    if isinstance(node.value, str) and "," in node.value:
        node.fail(f"write a list in brackets: [{node.value[:200]}]")
    return tuple(sorted(_several(node, lambda item: item.choice(options), 100, fewest), key=options.index))


def _rate(node: Node) -> float:
    return rounded(_number(node, 1e-12, 10**12))


def _rates(node: Node) -> tuple[float, ...]:
    if not isinstance(node.value, dict):
        return tuple(sorted(_several(node, _rate, MAX_RATES)))
    keys = node.mapping(("from", "to", "per_decade"), required=("from", "to"))
    lowest, highest = _rate(keys["from"]), _rate(keys["to"])
    if lowest >= highest:
        keys["to"].fail(f"must be above 'from', which is {lowest:g}")
    rates = grid(lowest, highest, _whole(keys["per_decade"], 1, MAX_RATES) if "per_decade" in keys else 2)
    if len(rates) > MAX_RATES:
        node.fail(f"makes {len(rates)} rates, past the limit of {MAX_RATES}")
    return rates


def _seeds(node: Node) -> tuple[int, ...]:
    if isinstance(node.value, str):
        if node.value.strip() == "0":
            node.fail("a single number is a count of seeds; for the seed 0 alone, write [0]")
        return tuple(range(_whole(node, 1, MAX_SEEDS)))
    return tuple(sorted(_several(node, lambda item: _whole(item, 0, 2**31 - 1), MAX_SEEDS)))


def _examples(node: Node) -> int | None:
    return None if node.text().strip().lower() == "full" else _whole(node, 1, MAX_EXAMPLES)


def _built_in_or_path(node: Node, options: Collection[str]) -> str:
    text = node.text().strip()
    if ":" not in text and "." not in text:
        return node.choice(options)
    module, _, name = text.partition(":")
    if module.endswith(".py") or not all(part.isidentifier() for part in [*module.split("."), name]):
        node.fail(f"'{text[:200]}' is not an import path; write module:function, as in my_models:build")
    return text


_READERS: dict[str, Callable[[Node], Any]] = {
    "methods": lambda node: _words(node, METHODS, 1),
    "rates": _rates,
    "seeds": _seeds,
    "steps": lambda node: _whole(node, 1, MAX_STEPS),
    "batch_size": _examples,
    "train_size": _examples,
    "dataset": lambda node: _built_in_or_path(node, DATASETS),
    "model": lambda node: _built_in_or_path(node, ("mlp",)),
    "hidden": lambda node: _whole(node, 0, MAX_HIDDEN),
    "activation": lambda node: node.choice(ACTIVATIONS),
    "loss": lambda node: _built_in_or_path(node, LOSSES),
    "refine": lambda node: _words(node, (*EVENTS, "radius"), 0),
    "shocks": lambda node: tuple(
        sorted(_several(node, lambda item: rounded(_number(item, 0.001, 1000)), MAX_SHOCKS, 0))
    ),
    "tolerance": lambda node: _number(node, 0.001, 1),
}
