"""The compiled passes against torch's autograd, and the banded solve against a dense one."""

import itertools
from functools import partial

import numpy as np
import pytest
import torch

from lyapswitch.synthesis.learners.descent import damped_solver
from lyapswitch.synthesis.learners.passes import sweep
from lyapswitch.synthesis.learners.perceptron import Perceptrons


@pytest.mark.parametrize("widths", [(1, 1), (2, 15), (3, 5, 7), (4, 3, 6, 2)])
@pytest.mark.parametrize("rows", [0, 1, 19])
def test_values_and_jacobians_agree_with_autograd(widths, rows):
    normal, layers = np.random.default_rng(rows).standard_normal, list(itertools.pairwise(widths))
    sizes = [(a + 1) * b for a, b in layers] + [widths[-1]]
    parameters, weight, (point, direction) = normal(sum(sizes)), normal(rows), normal((2, rows, widths[0] + 1))

    def row_values(theta):
        *hidden, output = theta.split(sizes)
        signal = inputs = torch.tensor(point[:, :-1], requires_grad=True)
        for part, (a, b) in zip(hidden, layers, strict=True):
            signal = torch.tanh(signal @ part.view(b, a + 1)[:, :-1].T + part.view(b, a + 1)[:, -1])
        (slope,) = torch.autograd.grad((signal @ output).sum(), inputs, create_graph=True)
        return torch.tensor(weight) * (signal @ output) + (slope * torch.tensor(direction[:, :-1])).sum(dim=1)

    values, jacobian = (sweep(parameters, np.array(widths), weight, point, direction, flag) for flag in (False, True))
    assert jacobian.shape == (rows, len(parameters))
    assert values == pytest.approx(row_values(torch.tensor(parameters)).detach().numpy(), abs=1e-12)
    if rows:
        truth = torch.autograd.functional.jacobian(row_values, torch.tensor(parameters))
        assert jacobian == pytest.approx(truth.numpy(), abs=1e-12)


@pytest.mark.parametrize("jacobian", [False, True])
def test_centring_takes_off_the_tangent_plane(jacobian):
    random, model = np.random.default_rng(0), Perceptrons(np.eye(2), False, (5, 4))
    theta, weight, (point, direction) = random.normal(size=model.size), random.random(11), random.random((2, 11, 3))
    raw, zero = partial(sweep, theta, model.widths, jacobian=jacobian), 0 * point
    expected = raw(weight, point, direction) - raw(weight, zero, weight[:, None] * point + direction)
    assert model.centred(theta, weight, point, direction, jacobian) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("count", "ties"),
    [(1, []), (2, [(0, 1)]), (4, []), (7, [(k, (k + 3) % 7) for k in range(7)]), (5, [(0, 4), (4, 2), (2, 0), (1, 0)])],
)
def test_the_step_solves_the_whole_system(count, ties):
    normal, size = np.random.default_rng(count).standard_normal, 3
    dense, blocks, gradient = np.zeros((count, size, count, size)), {}, normal((count, size))
    for pair in [*ties, (0,)]:
        parts = {function: normal((5, size)) for function in pair}
        for f, g in itertools.product(pair, repeat=2):
            dense[f, :, g] += parts[f].T @ parts[g]
            blocks[f, g] = dense[f, :, g]
    solve = damped_solver(blocks, gradient)
    for damping in (0.1, 3.0):
        matrix = dense.reshape(count * size, -1) + damping * np.eye(count * size)
        assert matrix @ solve(damping).ravel() == pytest.approx(gradient.ravel())
    assert np.isnan(solve(-1e3)).all()
