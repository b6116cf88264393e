"""A model from another tool is the model that its author wrote."""

import json

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import sympy as sp

import lyapswitch as ls
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.taylor.tape import Tape

x, y, k = sp.symbols("x y k")
POINTS = np.random.default_rng(0).uniform(-2, 2, (200, 2))
A = np.array([[-0.1, 1 / 3], [-2.0, -1.0]])


def problem(mode, **keys):
    return ls.Problem(**{"states": [x, y], "domain": {"ball": 3}, "modes": {"m": mode}} | keys)


def field(problem, mode="m"):
    return Tape(problem.modes[mode].field)(problem.system.points(POINTS))


@pytest.mark.parametrize(
    "expression",
    [
        sp.Abs(x) * y - sp.Max(x, y, 0) ** 2 + 1 / (3 - sp.Min(x, -y)),
        sp.E * x + sp.pi * y / 7 + x * y * (1 / 3) + 1e-20 * x,
        sp.sech(x) ** 2 - sp.cot(y / 3 + 1),
        2 * sp.Piecewise((-1, x < -1), (1, x > 1), (x, True)) ** 2,
        sp.Piecewise((0, (x > -0.1) & (2 * x < 0.2)), (3 * x - 0.3, x > 0), (3 * x + 0.3, True)),
        y * sp.Piecewise((-1, x < -1), (1, x > 1), (x, True)),
        sp.Piecewise((x * y, (x > 0) & (y > 0)), (0, True)),
        sp.Piecewise((sp.sin(y) * (x - y), y <= x), (0, True)),
    ],
    ids=str,
)
def test_sympy_expressions_keep_their_values(expression):
    loaded = problem({"dynamics": sp.Matrix([expression, -y])}, parameters={"E": 5, "pi": 3})
    expected = [float(expression.subs({x: a, y: b})) for a, b in POINTS[:40]]
    assert field(loaded)[:40, 0] == pytest.approx(expected, rel=1e-12, abs=1e-12)
    assert "sign" not in json.dumps(loaded.source)


def test_a_float_keeps_all_its_digits():
    assert problem({"dynamics": [-x * (1 / 3), -y]}).source["modes"]["m"]["dynamics"][0] == f"-{1 / 3}*x"


def test_a_jump_is_written_with_sign():
    relay = sp.Piecewise((-1, x > 0), (2, True))
    assert problem({"dynamics": [relay, -sp.Heaviside(-2 * x)]}).source["modes"]["m"]["dynamics"] == [
        "(1/2 - 3*sign(x)/2)",
        "-(1/2 - sign(x)/2)",
    ]
    band = sp.Heaviside(sp.Abs(k * x + y) - k)
    assert problem({"dynamics": [band, -y]}, parameters={k: [0, 1]}).system.signs


def test_sympy_conditions():
    where = ~((x > 1) | (sp.Abs(y) > 1)) | (x**2 + y**2 >= 3)
    inside = satisfied(problem({"A": A, "where": where}).modes["m"].where, POINTS)
    assert inside.tolist() == [bool(where.subs({x: a, y: b})) for a, b in POINTS]


def test_states_may_be_functions_of_time():
    q, v = (sp.Function(name)(sp.Symbol("t")) for name in "qv")
    loaded = problem({"dynamics": {q: v, v: -sp.sin(q) - v}}, states=sp.Matrix([q, v]))
    assert loaded.source["modes"]["m"]["dynamics"] == {"q": "v", "v": "-v - sin(q)"}


@pytest.mark.parametrize(
    ("expression", "keys", "cause"),
    [
        (sp.I * x, {"parameters": {"I": 1}}, "not a real number"),
        (sp.Symbol("x-y"), {}, "rename the symbol"),
        (sp.Function("x")(sp.Symbol("t") - 1), {}, "not a real number or a function"),
        (sp.floor(x), {}, "unknown function 'floor'"),
        (sp.Piecewise((x, x > 0)), {}, "undefined somewhere"),
        (sp.Piecewise((1, sp.Eq(x, 0)), (x, True)), {}, "inequalities"),
        (sp.Piecewise((x, x < 0), (5, x <= 0), (x / 2, True)), {}, "a value of its own"),
        (sp.Piecewise((1, x > 0), (0, True)), {"time": "discrete"}, "may jump"),
        (sp.Piecewise((1 / x, x > 0), (0, True)), {"time": "discrete"}, "may jump"),
        (sp.Piecewise((x, k > 0), (-x, True)), {"parameters": {k: 0}}, "a whole region"),
        (sp.Piecewise((x, k * y > 0), (-x, True)), {"parameters": {k: [-1, 0]}}, "a whole region"),
        (sp.Piecewise((x, sp.Max(x - 2, 0) > 0), (-x, True)), {}, "a whole region"),
    ],
)
def test_what_sympy_cannot_bring(expression, keys, cause):
    with pytest.raises(ls.InputError, match=f"modes.m.dynamics.*{cause}"):
        problem({"dynamics": [expression, -y]}, **keys)


@pytest.fixture
def files(tmp_path):
    np.save(tmp_path / "a.npy", A)
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    np.savez(tmp_path / "both.npz", A=A, B=[0, 1])
    scipy.sparse.save_npz(tmp_path / "sparse.npz", scipy.sparse.csr_array(A))
    odd = {"Z": A * 1j, "N": A * np.nan, "T": np.ones((2, 2, 2)), "H": scipy.sparse.eye(2000, format="csc")}
    scipy.io.savemat(tmp_path / "plant.mat", {"A1": A, "S": scipy.sparse.csc_matrix(A), **odd})
    (tmp_path / "new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")

    def load(mode, more=""):
        (tmp_path / "p.yaml").write_text(f"states: [x, y]\ndomain: {{ball: 1}}\nmodes:\n  m: {{{mode}}}\n{more}")
        return ls.load(tmp_path / "p.yaml")

    return load


@pytest.mark.parametrize(
    "value", ["a.npy", "both.npz", "sparse.npz", "{file: plant.mat, name: A1}", "{file: plant.mat, name: S}"]
)
def test_a_matrix_from_a_file_is_the_matrix_typed(files, value):
    assert files(f"A: {value}").source["modes"] == problem({"A": A}).source["modes"]


def test_a_certificate_outlives_the_files(files, tmp_path):
    loaded = files("A: both.npz, B: both.npz", "inputs: {u: free}\ncontroller: {u: -3*y}")
    assert field(loaded) == pytest.approx(POINTS @ (A - [[0, 0], [0, 3]]).T)
    ls.certify(loaded, workers=0).certificate.save(tmp_path / "c.json")
    (tmp_path / "both.npz").unlink()
    assert ls.Certificate.load(tmp_path / "c.json").check(workers=0).verdict == "certified"


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("absent.npy", "no file"),
        ("objects.npy", "cannot be read"),
        ("plant.mat", "choose among the variables A1, S"),
        ("new.mat", "-v7"),
        ("{file: plant.mat, name: a1}", "did you mean 'A1'"),
        ("{file: plant.mat, name: Z}", "real numbers"),
        ("{file: plant.mat, name: N}", "not finite"),
        ("{file: plant.mat, name: T}", "shape"),
        ("{file: plant.mat, name: H}", "limit"),
    ],
)
def test_a_bad_matrix_file(files, value, cause):
    with pytest.raises(ls.InputError, match=f"line 4, modes.m.A: .*{cause}"):
        files(f"A: {value}")


@pytest.mark.parametrize(("name", "kind"), [("plant.mat", "MATLAB"), ("a.npy", "NumPy"), ("both.npz", "zip")])
def test_a_binary_file_given_as_a_problem_is_named(files, tmp_path, name, kind):
    with pytest.raises(ls.InputError, match=f"is a {kind}.*not a problem"):
        ls.load(tmp_path / name)


def test_a_problem_copied_with_its_code_fence_is_told_so(tmp_path):
    (tmp_path / "copied.yaml").write_text("```yaml\nstates: [x]\n```\n")
    with pytest.raises(ls.InputError, match="code fence"):
        ls.load(tmp_path / "copied.yaml")


def test_python_control_systems():
    ct = pytest.importorskip("control")
    plant = ct.ss(A, [[0], [2]], np.eye(2), 0)
    loaded = ls.Problem(modes={"m": plant})
    assert (loaded.states, loaded.system.discrete) == (("x0", "x1"), False)
    assert field(loaded) == pytest.approx(POINTS @ A.T)
    assert ls.Problem(modes={"m": plant.sample(0.1)}).system.discrete
    closed = problem({"dynamics": plant}, inputs={"u": "free"}, controller={"u": -x})
    assert field(closed) == pytest.approx(POINTS @ (A - [[0, 0], [2, 0]]).T)
    swapped = problem(ct.ss(plant, states=["y", "x"]))
    assert field(swapped) == pytest.approx(POINTS @ A[::-1, ::-1].T)
    for modes, cause in [
        ({"m": ct.tf([1], [1, 1])}, "choice of states"),
        ({"m": plant, "n": plant.sample(0.1)}, "discrete time"),
        ({"m": plant.sample(0.2), "n": plant.sample(0.1)}, "sampling period"),
    ]:
        with pytest.raises(ls.InputError, match=cause):
            ls.Problem(modes=modes, switching="arbitrary")


def test_a_nonlinear_python_control_system():
    ct = pytest.importorskip("control")

    def update(t, x, u, params):
        return A @ x + np.array([0, u[0] - params["g"] * np.sin(x[0]) - abs(x[1]) * x[1] / params["m"]])

    system = ct.nlsys(update, states=2, inputs=1, params={"g": 9.8, "m": 2})
    expected = [update(0, point, [0], {"g": 9.8, "m": 4}) for point in POINTS]
    assert field(problem(system, parameters={"m": 4})) == pytest.approx(np.array(expected))
    for function, cause in [
        (lambda t, x, u, p: -x if x[0] == 0 else x, "compares"),
        (lambda t, x, u, p: t * x, "time"),
        (lambda t, x, u, p: -x * np.random.default_rng().normal(1, 2), "random"),
    ]:
        with pytest.raises(ls.InputError, match=cause):
            problem(ct.nlsys(function, states=2))


@pytest.mark.parametrize(
    ("mode", "more", "cause"),
    [
        ("A: [[0 -1], [1 -2]]", "", "put commas between numbers"),
        ("A: a.npy, B: [0; 1]", "inputs: {u: free}", "put commas between numbers"),
        ("A: a.csv", "", "a file that ends in .mat"),
        ("A: a.npy, B: [0, 1]", "inputs: {u: [0, .inf]}", "write `free`"),
        ("A: a.npy, B: [0, 1]", "inputs: {u: free}\ncontroller: policy.onnx", "`{onnx: FILE}`"),
        ("A: a.npy", "unsafe: [x >= 1, y >= 1]", "join its parts"),
        ("dynamics: [sign(x), -z]", "", "expected one of: pi, π, x, y \\("),
    ],
)
def test_another_tools_habits_get_the_fix(files, mode, more, cause):
    with pytest.raises(ls.InputError, match=cause):
        files(mode, more)
