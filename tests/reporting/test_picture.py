"""The picture shows what is there, where it is."""

import io
import math

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import imread

import lyapswitch as ls
from lyapswitch.falsification import Depth, find_witness
from lyapswitch.reporting.pictures.canvas import ALARM, COLOURS
from lyapswitch.reporting.pictures.figure import MAX_PANELS, draw, png
from lyapswitch.reporting.pictures.projection import projected
from lyapswitch.reporting.pictures.shapes import View


def colours_near(figure, panel, point, reach=4):
    """The pixels round a point of a panel."""
    image = imread(io.BytesIO(png(figure)))[::-1, :, :3]
    x, y = figure.axes[panel].transData.transform(point).round().astype(int)
    return image[y - reach : y + reach + 1, x - reach : x + reach + 1].reshape(-1, 3)


def shows(pixels, colour):
    return np.abs(pixels - to_rgb(colour)).max(axis=1).min() < 0.2


def labels(figure):
    return {text.get_text() for text in figure.legends[0].get_texts()}


def pair(guard, names=("a", "b"), **keys):
    modes = {name: {"A": [[0, 0], [0, 0]]} for name in names}
    switching = [{"from": names[0], "to": names[1], "when": guard}]
    return ls.Problem(states=["x", "y"], domain={"ball": 1}, modes=modes, switching=switching, **keys)


def test_the_shading_is_the_certified_region():
    modes = {"m": {"dynamics": ["10*(y - 2)", "-(x - 1)/10 - (y - 2)/10"]}}
    problem = ls.Problem(states=["x", "y"], equilibrium=[1, 2], domain={"ball": 1}, modes=modes)
    certificate = ls.certify(problem, workers=0).certificate
    figure, inside, outside = draw(problem, certificate), [1.5, 2.0], [1.0, 2.7]
    assert certificate.contains("m", [inside, outside]).tolist() == [True, False]
    assert colours_near(figure, 0, inside)[:, 0].max() < 0.9
    assert colours_near(figure, 0, outside)[:, 0].max() == 1
    assert {"certified region", "level sets of V", "trajectory", "hole", "domain"} <= labels(figure)


@pytest.mark.parametrize("guard", ["x == 0.5", "0.5 <= x <= 0.500001", "(x - 0.5)^2 + (y - 0.2)^2 <= 1e-6"])
def test_a_guard_shows_however_thin(guard):
    figure = draw(pair(guard))
    assert shows(colours_near(figure, 0, [0.5, 0.2], 7), COLOURS[1])
    assert not shows(colours_near(figure, 0, [-0.5, 0.2], 7), COLOURS[1])


def test_points_that_resisted_are_marked():
    assert shows(colours_near(draw(pair("x >= 0"), points=np.array([[-0.4, 0.3]])), 1, [-0.4, 0.3]), ALARM)


def test_names_stay_text():
    figure = draw(pair("x >= 0", (r"$\nosuch{$", "模式")))
    assert png(figure).startswith(b"\x89PNG")
    assert figure.axes[0].get_title("left") == r"$\nosuch{$"


@pytest.mark.parametrize(
    ("name", "expected"), [("branicky_unstable", "mode not active"), ("sliding_unstable", "sliding")]
)
def test_a_witness_is_drawn_with_its_history(name, expected):
    problem = ls.load(name)
    witness = find_witness(problem, Depth.THOROUGH, seed=0, deadline=math.inf)
    figure = draw(problem, witness=witness)
    assert expected in labels(figure)
    assert figure.axes[-1].get_xlim()[1] == witness.trajectory.times[-1]
    assert shows(colours_near(figure, 0, witness.trajectory.states[0]), ALARM)


def test_one_state_is_drawn_as_a_graph_of_v():
    problem = ls.Problem(states=["x"], domain={"ball": 1}, modes={"m": {"A": [[-1]]}})
    figure = draw(problem, ls.certify(problem, workers=0).certificate)
    assert [(axes.get_xlabel(), axes.get_ylabel()) for axes in figure.axes] == [("x", "V")]


def test_more_states_are_drawn_as_slices():
    figure = draw(ls.load("chain4"))
    assert [(axes.get_xlabel(), axes.get_ylabel()) for axes in figure.axes] == [("s1", "v1")] * 2 + [("s2", "v2")] * 2


def test_many_modes_are_capped():
    figure = draw(pair("x >= 0", [f"m{k}" for k in range(30)]))
    assert len(figure.axes) == MAX_PANELS
    assert "20 of the 30 modes" in figure.texts[1].get_text()


def test_many_modes_with_one_region_share_a_panel():
    modes = {f"m{k}": {"A": -(1 + k) * np.eye(2)} for k in range(7)}
    modes["m4"]["where"] = "x >= 0"
    result = ls.certify(ls.Problem(states=["x", "y"], domain={"ball": 1}, modes=modes, switching="arbitrary"))
    assert [axes.get_title("left") for axes in result.plot().axes] == ["m0", "m4"]
    assert "in every mode" in result.summary()


def planes(figure):
    return [(axes.get_xlabel(), axes.get_ylabel()) for axes in figure.axes]


@pytest.mark.parametrize("time", ["continuous", "discrete"])
def test_a_position_is_paired_with_its_velocity_and_every_state_is_shown(time):
    rates = {"a": "va", "b": "vb + a*b", "heat": "-heat", "va": "-a - va + b", "vb": "-b - vb"}
    dynamics = {state: f"{state} + ({rate})/10" if time == "discrete" else rate for state, rate in rates.items()}
    problem = ls.Problem(states=list(rates), time=time, domain={"ball": 1}, modes={"m": {"dynamics": dynamics}})
    assert planes(draw(problem)) == [("b", "heat"), ("a", "va"), ("b", "vb")]
    assert planes(draw(problem, states=[("vb", "a"), (0, -1)])) == [("vb", "a"), ("a", "vb")]


def test_too_many_states_for_planes_are_shown_against_time():
    problem = ls.Problem(states=[f"x{k}" for k in range(40)], domain={"ball": 1}, modes={"m": {"A": -np.eye(40)}})
    assert len(draw(problem).axes[-1].collections[0].get_segments()) == 40


def test_drawing_on_the_users_axes():
    result, figure = ls.certify(ls.load("pendulum"), workers=0), Figure()
    one, *two = figure.subplots(1, 3)
    assert result.plot(("v", "s"), one) is result.certificate.plot(ax=two) is figure
    assert planes(figure) == [("v", "s"), ("s", "v"), ("s", "v")]
    assert {"region in light", "region in heavy", "domain"} <= {text.get_text() for text in one.legend().get_texts()}
    assert [axes.get_title("left") for axes in figure.axes] == ["", "light", "heavy"]
    assert png(figure)
    for keywords in ({"states": "s"}, {"states": ("s", "s")}, {"states": ("s", "w")}, {"ax": figure}, {"mode": "x"}):
        with pytest.raises(ls.InputError):
            result.plot(**keywords)


def test_the_projection_of_an_ellipsoid_is_its_shadow():
    modes = {"m": {"A": [[1, 0, 3], [0, -1, 0], [-3, 0, -2]]}}
    certificate = ls.certify(ls.Problem(states=list("xyz"), domain={"ball": 1}, modes=modes), workers=0).certificate
    view = View(certificate.system, [0, 1], certificate.system.domain.box)
    shadow = projected(certificate, "m", view) <= certificate.level
    heights = np.linspace(-1, 1, 101)
    exact = np.any([certificate.contains("m", view.x + np.array([0, 0, z])) for z in heights], axis=0)
    assert (shadow != exact).sum() < 0.01 * exact.sum()
    assert shadow.sum() > 1.05 * certificate.contains("m", view.x).sum()
