"""Writing into a problem's document the files and Python objects that it names, so that it needs nothing else."""

import sys
from dataclasses import replace
from pathlib import Path

from lyapswitch.core import documents
from lyapswitch.core.documents import Node
from lyapswitch.importers.models import embed_models


def embed(document: Node, folder: Path) -> Node:
    """The document with other tools' models as text, and each controller's ONNX file or torch module as its layers."""
    document = embed_models(document, folder)
    if not isinstance(keys := document.value, dict) or not isinstance(keys.get("states", document).value, list):
        return document  # the reader says what is wrong with it
    states, inputs = len(keys["states"].items()), keys.get("inputs", document).value

    def with_controller(owner: Node) -> Node:
        if not isinstance(owner.value, dict) or "controller" not in owner.value:
            return owner
        controller = _controller(_for_all_inputs(owner.value["controller"], inputs), states, folder)
        return replace(owner, value=owner.value | {"controller": controller})

    if "modes" in keys and isinstance(modes := keys["modes"].value, dict):
        keys = keys | {"modes": replace(keys["modes"], value={k: with_controller(v) for k, v in modes.items()})}
    return with_controller(replace(document, value=keys))


def _is_module(node: Node) -> bool:
    return "torch" in sys.modules and isinstance(node.original, sys.modules["torch"].nn.Module)


def _for_all_inputs(node: Node, inputs: object) -> Node:
    """A network that is given under the name of the only input, as in `u: {onnx: FILE}`, without that name."""
    if isinstance(keys := node.value, dict) and isinstance(inputs, dict) and len(keys) == 1 and [*keys] == [*inputs]:
        (own,) = keys.values()
        return own if isinstance(own.value, dict) or _is_module(own) else node
    return node


def _controller(node: Node, states: int, folder: Path) -> Node:
    if callable(node.original) and not _is_module(node):
        node.fail("a function cannot be proved; give expressions, a torch.nn.Module or `{onnx: FILE}`")
    keys = {"network": node} if _is_module(node) else node.value
    if not isinstance(keys, dict):
        return node
    keys, width = dict(keys), len(keys["reads"].items()) if "reads" in keys else states
    if "onnx" in keys:
        from lyapswitch.importers.onnx_files import read_onnx

        if "network" in keys:
            node.fail("give either `onnx` or `network`")
        source = keys.pop("onnx")
        layers = read_onnx(folder / documents.user_path(source.text().strip()), width, source)
    elif "network" in keys and _is_module(source := keys["network"]):
        from lyapswitch.importers.torch_modules import trace

        layers = trace(source.original, width, source)
    else:
        return node
    network = documents.wrap([layer.document() for layer in layers], source.source)
    return replace(node, value=keys | {"network": replace(source, value=network.value, original=None)}, original=None)
