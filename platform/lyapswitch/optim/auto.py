"""The default preset: it switches the gain on Adam's direction, and reads nothing but the gradients."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lyapswitch.optim.affine import AffineModel, Array, Uncertainty, ridge_regression, spectral_radius, spread
from lyapswitch.optim.model import SwitchedModel
from lyapswitch.optim.preset import Preset
from lyapswitch.optim.tensors import Slot, adam_directions, gather, move

GAINS = {"grow": 0.1, "hold": 0.0, "ease": -0.1, "damp": -0.7}
LEAK = 0.05


class K:
    R = 0.014
    cap = 2.0
    eta = 0.015
    kappa = 0.004
    t0 = 200
    c = 0.25
    up = 0.2
    theta = 0.5
    dfloor = 0.02
    imax = 0.0
    zero = 1e-3
    q0 = 0.0
    start = 0.0
    pw = 0.5
    mix = 1.0
    bmax = 1e9


class Auto(Preset):
    name = "auto"
    needs_loss = False
    coordinates = ("length", "alignment", "surge")
    mode_names = tuple(GAINS)
    window = 400

    def __init__(self) -> None:
        self.memory = {"gain": 0.0, "anneal": K.start, "alignment": 0.0, "fast": 0.0, "slow": 0.0, "count": 0}
        self._stepped: list[tuple[dict[str, Any], int, float, float]] = []

    def apply(self, slots: list[Slot], mode: int, loss: Tensor | None) -> Tensor:
        new = [slot for slot in slots if "scale" not in slot.state]
        if new:
            sizes = [s.weights.double().square().mean().sqrt().item() for s in new]
            known = [x for x in sizes if x > 0] + [s.state["scale"] for s in slots if "scale" in s.state]
            tot = math.sqrt(
                sum(x * x * s.weights.numel() for x, s in zip(sizes, new)) / sum(s.weights.numel() for s in new)
            )
            for slot, size in zip(new, sizes):
                size = size or min(known, default=K.zero)
                size = size**K.mix * (tot or size) ** (1 - K.mix)
                slot.state.update(scale=size, boost=0.0, drive=0.0, power=0.0, q=0.0, count=0)
        flat = [slot.gradient.view(-1) for slot in slots]
        squares = [g.dot(g) for g in flat]
        overlaps = [g.dot(slot.state["exp_avg"].view(-1)) for g, slot in zip(flat, slots, strict=True)]
        skip = ~gather(squares).sum().isfinite()
        directions = adam_directions(slots, skip.float())
        lengths = gather([torch.linalg.vector_norm(d) for d in directions])
        target = K.R * math.exp(self.memory["anneal"])
        gain = math.exp(self.memory["gain"] + GAINS[self.mode_names[mode]])
        self._stepped = [(s.state, s.weights.numel(), float(s.group["lr"]), s.group["betas"][0]) for s in slots]
        steps = [target * s["scale"] * math.exp(s["boost"]) for s, *_ in self._stepped]
        limits = lengths.new_tensor(
            [
                [min(lr, gain * x) for x, (_, _, lr, _) in zip(steps, self._stepped)],
                [K.cap * x * math.sqrt(n) for x, (_, n, _, _) in zip(steps, self._stepped)],
            ]
        )
        rates = torch.fmin(limits[0], limits[1] / lengths).masked_fill_(skip, 0)
        for slot, direction, rate in zip(slots, directions, rates.unbind(), strict=True):
            move(slot, direction, rate)
        sizes = [torch.linalg.vector_norm(slot.weights) for slot in slots]
        return torch.cat([gather(squares + overlaps + sizes), lengths, rates]).view(5, -1).T

    def read(self, report: Any, mode: int) -> tuple[list[float], float] | None:
        if not math.isfinite(sum(row[0] for row in report)):
            return None
        m = self.memory
        m["count"] += 1
        num = den = rms = weights = power = free = rate_sum = 0.0
        for (s, n, lr, beta), (square, overlap, size, length, rate) in zip(self._stepped, report, strict=True):
            s["count"] += 1
            a = max(0.1, 1 / s["count"])
            s["drive"] += a * (abs(beta * overlap + (1 - beta) * square) - s["drive"])
            s["power"] += a * (square - s["power"])
            q = max(-2.0, min(2.0, overlap / (s["drive"] + 1e-300)))
            s["q"] += 0.1 * (q - s["q"])
            w = rate * math.sqrt(n * s["power"])
            num += w * q
            den += w
            capped = rate >= lr * 0.999
            free += w * (not capped)
            change = K.up * (min(1.0, s["q"]) - K.theta)
            if change < 0 or not capped:
                s["boost"] = min(K.bmax, max(0.0, s["boost"] + change))
            s["scale"] = max(s["scale"], K.c * size / math.sqrt(n))
            rms += length
            weights += math.sqrt(n)
            power += square
            rate_sum += rate * math.sqrt(n)
        q = max(-1.0, min(1.0, num / (den + 1e-300)))
        floor = -K.pw * math.log1p(m["count"] / K.t0)
        m["anneal"] = min(K.imax, m["anneal"] + K.eta * (q - K.q0) + K.kappa * max(0.0, floor - m["anneal"]))
        e = m["gain"] + math.log(rms / weights + K.dfloor)
        m["gain"] += GAINS[self.mode_names[mode]] - LEAK * e
        level = 0.5 * math.log(power + 1e-30)
        m["fast"] += max(0.3, 1 / m["count"]) * (level - m["fast"])
        m["slow"] += max(0.05, 1 / m["count"]) * (level - m["slow"])
        m["alignment"] += 0.1 * (q - m["alignment"])
        return [e, m["alignment"], m["fast"] - m["slow"]], rate_sum / weights

    def default_mode(self, z: Array | None, observed: int, calibrating: bool) -> int:
        e = 0.0 if z is None else z[0]
        return 3 if e > 0.7 else 2 if e > 0.05 else 0 if e < -0.05 else 1

    def fit_is_due(self, observed: int, model: SwitchedModel | None) -> bool:
        return observed in (50, 100, 200) or observed % 400 == 0

    def fit(self, z: Array, modes: NDArray[np.int_]) -> SwitchedModel:
        gains = np.array(list(GAINS.values()))
        inputs = np.column_stack([z[:-1], gains[modes[:-1]], np.ones(len(z) - 1)])
        prior = np.array([[1 - LEAK, 0, 0, 1, 0], [0, 0.9, 0, 0, 0], [0, 0, 0.8, 0, 0]])
        errors = z[1:] - inputs @ prior.T
        held = np.arange(len(inputs)) % 3 == 2
        change = ridge_regression(inputs[~held], errors[~held], np.array([1.0, 1, 1, 1, 10]))
        while spectral_radius((prior + change)[:, :3]) > 0.97:
            change /= 2
        W, scale = prior + change, np.maximum(spread(z), 0.01)
        box = Uncertainty.around((errors - inputs @ change.T)[held], scale, "box", 4.0)
        models = {name: AffineModel(W[:, :3].copy(), W[:, 3] * gain + W[:, 4], box) for name, gain in GAINS.items()}
        return SwitchedModel.around(models, np.array([[-0.05, 0, 0], [0.05, 0, 0]]), scale, None, False)

    def state_dict(self) -> dict[str, Any]:
        return dict(self.memory)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.memory = dict(state)
