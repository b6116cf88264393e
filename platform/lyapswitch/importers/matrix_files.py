"""Matrices from MATLAB's and NumPy's files. Nothing in a file is unpickled."""

import math
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from lyapswitch.core.documents import MAX_ENTRIES, Node, suggestion, user_path
from lyapswitch.core.errors import InputError

SUFFIXES = (".mat", ".npy", ".npz")


def names_file(node: Node) -> bool:
    """Whether the value is `FILE` or `{file: FILE, name: VARIABLE}`."""
    file = node.value.get("file", node) if isinstance(node.value, dict) else node
    return isinstance(file.value, str) and file.value.strip().lower().endswith(SUFFIXES)


def read_matrix(node: Node, folder: Path) -> np.ndarray:
    """The real array that `node` names. With no `name`, it is the file's only variable, or that named as the key is.

    Raises:
        InputError: if the file cannot be read, or the variable is missing, too large, or not real and finite.
    """
    keys = node.mapping(("file", "name")) if isinstance(node.value, dict) else {"file": node}
    text, name = keys["file"].text().strip(), keys["name"].text().strip() if "name" in keys else None
    if not (path := folder / user_path(text)).is_file():
        node.fail(f"there is no file {path}")
    try:
        array = {".mat": _matlab, ".npy": _npy, ".npz": _npz}[text[-4:].lower()](path, name, node)
    except InputError:
        raise
    except NotImplementedError:
        node.fail(f"{text} is in MATLAB's format 7.3; save it again with save(..., '-v7')")
    except Exception as error:  # the libraries raise many kinds for a damaged file
        node.fail(f"{text} cannot be read as a {path.suffix} file of numbers: {error}")
    if array.dtype.kind not in "biuf":
        node.fail(f"{text} holds something other than real numbers here; save a plain real matrix")
    if not np.isfinite(array).all():
        node.fail(f"{text} holds a number that is not finite")
    return np.array(array, int if array.dtype.kind == "b" else None)


def _chosen(names: Collection[str], name: str | None, node: Node) -> str:
    if name is None and len(names) == 1:
        return next(iter(names))
    key = node.key.rpartition(".")[2]
    if name is None and key not in names:
        node.fail(f"write {{file: FILE, name: VARIABLE}} to choose among the variables {', '.join(names)[:200]}")
    if (name := name or key) not in names:
        node.fail(f"the file has no variable '{name}'; {suggestion(name, names)}")
    return name


def _require_size(entries: int, node: Node) -> None:
    if entries > MAX_ENTRIES:
        node.fail(f"the matrix is past the limit of {MAX_ENTRIES:,} entries")


def _matlab(path: Path, name: str | None, node: Node) -> np.ndarray:
    from scipy import io, sparse

    shapes = {variable: shape for variable, shape, _ in io.whosmat(path)}
    name = _chosen(shapes, name, node)
    _require_size(math.prod(shapes[name]), node)
    value: Any = io.loadmat(path, variable_names=[name], spmatrix=False)[name]
    return value.toarray() if sparse.issparse(value) else value


def _npy(path: Path, name: str | None, node: Node) -> np.ndarray:
    if name is not None:
        node.fail("a .npy file holds one array, which has no name; remove `name`")
    array = np.lib.format.open_memmap(path, "r")
    _require_size(array.size, node)
    return array


def _npz(path: Path, name: str | None, node: Node) -> np.ndarray:
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        if name is None and members.keys() >= {"format", "shape", "data"}:
            return _sparse(path, sum(member.file_size for member in members.values()), node)
        member = members[_chosen(members, name, node)]
        _require_size(member.file_size // 8, node)
        with archive.open(member) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)


def _sparse(path: Path, size: int, node: Node) -> np.ndarray:
    """What `scipy.sparse.save_npz` wrote. It unpacks to `size` bytes."""
    from scipy import sparse

    _require_size(size // 24, node)
    matrix = sparse.load_npz(path)
    _require_size(math.prod(matrix.shape), node)
    if hasattr(matrix, "check_format"):  # SciPy would follow a damaged index out of the array
        matrix.check_format()
    return matrix.toarray()
