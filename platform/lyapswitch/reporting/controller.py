"""A problem's controller, in words."""

from collections.abc import Mapping
from typing import Any

from lyapswitch.reporting.wording import MOST_LISTED

LONGEST = 300  # characters of one input's law


def describe_controllers(source: Mapping[str, Any]) -> list[str]:
    """A line for the controller of a problem's document, and one for each mode that has its own."""
    own = {f" in '{name}'": keys["controller"] for name, keys in source["modes"].items() if "controller" in keys}
    controllers = ({"": source["controller"]} if "controller" in source else {}) | own
    lines = [f"The controller{scope} is {_words(entry, source['inputs'])}." for scope, entry in controllers.items()]
    return lines if len(lines) <= MOST_LISTED else [f"Each of {len(own)} modes has its own controller."]


def _words(entry: Mapping[str, Any], inputs: Mapping[str, Any]) -> str:
    laws = [(name, " ".join(str(entry[name]).split())) for name in inputs if name in entry]
    text = "; ".join(f"{name} = {law if len(law) <= LONGEST else law[:LONGEST] + '...'}" for name, law in laws)
    if "network" in entry:
        activations = [layer["activation"] for layer in entry["network"] if "activation" in layer]
        network = f"a network ({', '.join(activations) or 'linear'})"
        text = f"{text}, with the outputs of {network}" if text else network
    limited = any(isinstance(limits, list) for limits in inputs.values())
    return f"{text}, clipped to the inputs' ranges" if limited else text
