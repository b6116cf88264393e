"""The optimizer's entry in torch's state dictionary.

What belongs to no one parameter (the controller, its model and its log) is one JSON document under "switched". Being
bytes, it is a single leaf of any length to `torch.distributed.checkpoint`. That package and `ZeroRedundancyOptimizer`
keep only what lies in the parameters' state, so the first parameter's state carries the same entry.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor

from lyapswitch.core.errors import InputError
from lyapswitch.optim.migrations import STATE, Saved

KEY = "switched"


def attach(state_dict: Saved, contents: Saved) -> Saved:
    """Torch's state dictionary with the entry for `contents`."""
    entry = {"format_version": STATE.version, "json": json.dumps(contents).encode()}
    states = dict(state_dict["state"])
    if states:
        first = min(states)
        states[first] = states[first] | {KEY: entry}
    return state_dict | {"state": states, KEY: entry}


def detach(state_dict: Saved) -> tuple[Saved, Any]:
    """The inverse of `attach`: torch's own part, and the entry, or None if there is none."""
    states = state_dict["state"]
    carried = next((state[KEY] for state in states.values() if KEY in state), None)
    plain = {index: {key: value for key, value in state.items() if key != KEY} for index, state in states.items()}
    return {"state": plain, "param_groups": state_dict["param_groups"]}, state_dict.get(KEY, carried)


def read(entry: Any) -> Saved:
    """The contents of an entry of any version.

    Raises:
        InputError: if it is missing, damaged, or from a later release.
    """
    entry = STATE.upgrade(entry, entry.get("format_version") if isinstance(entry, dict) else None)
    try:
        return dict(json.loads(entry["json"]))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{STATE.name} is damaged: {error!r}") from None


def saved_states(groups: Sequence[Saved], state_dict: Saved) -> Iterator[tuple[Tensor, Saved]]:
    """Each parameter that has a saved state, with that state. Torch pairs them by position.

    Raises:
        InputError: if shapes or names show that the parameters are not the saved ones in the saved order.
    """
    if [len(group["params"]) for group in groups] != [len(group["params"]) for group in state_dict["param_groups"]]:
        return  # torch refuses this itself
    advice = "give the optimizer the same parameters, in the same order, as when it was saved"
    for number, (group, saved) in enumerate(zip(groups, state_dict["param_groups"], strict=True)):
        names, saved_names = list(group.get("param_names", ())), list(saved.get("param_names", ()))
        for place, (parameter, index) in enumerate(zip(group["params"], saved["params"], strict=True)):
            where = f"parameter {names[place]!r}" if names else f"parameter {place} of group {number}"
            if names and saved_names and names[place] != saved_names[place] and saved_names[place] in names:
                raise InputError(f"{where} would get the state of {saved_names[place]!r}; {advice}")
            if not (state := state_dict["state"].get(index)):
                continue
            if missing := {"step", "exp_avg", "exp_avg_sq"} - set(state):
                raise InputError(f"{STATE.name} is damaged: {where} lacks {sorted(missing)}")
            shape = (*parameter.shape, 2) if parameter.is_complex() else tuple(parameter.shape)
            for key in ("exp_avg", "exp_avg_sq", "lead"):
                if key in state and (found := tuple(state[key].shape)) != shape:
                    raise InputError(f"{where} has shape {shape}, but its saved {key} has shape {found}; {advice}")
            yield parameter, state
