"""The time to verify a network of 128 × 128 for `chain4`: `python benchmarks/wide_network.py`.

It uses only what 0.1.0 has too, so that the two can be compared. The hidden layers are random, and the last is fitted
to a quadratic Lyapunov function.
"""

import time

import numpy as np
import torch

import lyapswitch as ls

WIDTH, SAMPLES, RIDGE = 128, 4000, 1e-3


def network(seed):
    random, sizes, layers = np.random.default_rng(seed), [(4, WIDTH), (WIDTH, WIDTH), (WIDTH, 1)], []
    for inputs, outputs in sizes:
        layer = torch.nn.Linear(inputs, outputs, dtype=torch.float64).requires_grad_(False)
        layer.weight[:] = torch.tensor(random.standard_normal((outputs, inputs)) * 0.5 / np.sqrt(inputs))
        layer.bias[:] = torch.tensor(random.uniform(-1, 1, outputs))
        layers += [layer, torch.nn.Tanh()]
    rays = random.standard_normal((SAMPLES, 4))
    y = rays * (1.6 * random.random(SAMPLES) / np.linalg.norm(rays, axis=1))[:, None]
    s, v = y[:, ::2], y[:, 1::2]
    energy = (1.4 * s * s + 0.8 * s * v + v * v).sum(axis=1) + 0.5 * (s[:, 0] - s[:, 1]) ** 2
    features = torch.nn.Sequential(*layers[:4])(torch.tensor(np.vstack([np.zeros(4), y]))).numpy()
    scale = 1 / (np.linalg.norm(y, axis=1) + 0.1)
    rows = (features[1:] - features[0]) * scale[:, None]
    layers[4].weight[0] = torch.tensor(
        np.linalg.solve(rows.T @ rows + RIDGE * np.eye(WIDTH), rows.T @ (energy * scale))
    )
    return torch.nn.Sequential(*layers[:5])


def main():
    problem = ls.load("chain4")
    ls.verify(problem, dict.fromkeys(("light", "heavy"), "s1^2"), workers=0)  # loads the kernels
    print("| Seed | Verdict | Boxes | CPU s |\n|---|---|---|---|")
    for seed in range(3):
        candidates, start = dict.fromkeys(("light", "heavy"), network(seed)), time.process_time()
        result = ls.verify(problem, candidates, workers=0)
        print(f"| {seed} | {result.verdict} | {result.boxes} | {time.process_time() - start:.2f} |", flush=True)


if __name__ == "__main__":
    main()
