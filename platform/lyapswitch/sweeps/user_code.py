"""The model, data and loss that a config names by import path."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from lyapswitch.core.errors import InputError
from lyapswitch.sweeps.config import Config


@contextmanager
def blamed_on(config: Config, key: str, rule: str) -> Iterator[None]:
    """Turn a failure in the user's code into a message about the config's line that named it."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        config.place(key).fail(f"'{getattr(config, key)}' {rule} ({type(error).__name__}: {error})")


def imported(config: Config, key: str) -> Any:
    """What `module:name` names. The module is installed, or lies beside the config or in the working folder.

    Modules from those two folders travel to Ray's workers by value, since the workers may not see this disk.
    """
    from ray import cloudpickle

    module_name, _, name = getattr(config, key).partition(":")
    folders = [Path(config.place(key).source).resolve().parent, Path.cwd()]
    with (
        blamed_on(config, key, "cannot be imported; put the module beside the config, or install it"),
        mock.patch.object(sys, "path", [*map(str, folders), *sys.path]),
    ):
        importlib.invalidate_caches()
        found = getattr(importlib.import_module(module_name), name)
    homes = {folder / entry.stem for folder in folders for entry in folder.iterdir()}
    tops = {home.name for home in homes} - {"lyapswitch"}
    for own_name, module in list(sys.modules.items()):
        if own_name.partition(".")[0] in tops and (file := getattr(module, "__file__", None)):
            path = Path(file).resolve().with_suffix("")
            if homes.intersection([path, *path.parents][: own_name.count(".") + 2]):
                cloudpickle.register_pickle_by_value(module)
    return found
