"""Running a function's exports."""

import ctypes
import itertools
import subprocess

import numpy as np
import onnx
import onnxruntime
import sympy
import torch


def runner(tmp_path):
    """Runs every export of a function on rows of states."""
    numbers = itertools.count()

    def compiled(function, x):
        source, library = (tmp_path / f"export{next(numbers)}.{ending}" for ending in ("c", "so"))
        source.write_text(function.to_c("f"))
        flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library, "-lm"], check=True)
        call, results = ctypes.CDLL(str(library)).f, np.zeros((len(x), function.width or 1))
        call.restype = ctypes.c_int if function.name == "law" else ctypes.c_double
        values = [call(row.ctypes, *[out.ctypes][: bool(function.width)]) for row, out in zip(x, results, strict=True)]
        return results if function.width else np.array(values)

    def run(function, x, symbolic=True):
        function.to_onnx(path := tmp_path / "export.onnx")
        onnx.checker.check_model(path, full_check=True)
        results = {
            "c": compiled(function, x),
            "torch": function.to_torch()(torch.tensor(x)).numpy(),
            "onnx": onnxruntime.InferenceSession(path).run(None, {"states": x.astype(np.float32)})[0],
        }
        if symbolic:
            call = sympy.lambdify(
                sympy.symbols(function.system.states),
                function.to_sympy(),
                "math" if function.width is None else "numpy",
            )
            results["sympy"] = np.reshape([call(*row) for row in x], results["c"].shape)
        return results

    return run
