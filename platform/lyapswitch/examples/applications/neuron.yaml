# The FitzHugh-Nagumo neuron at rest. A large kick fires one spike and returns.
states: [v, w]
equilibrium: {v: -1.2, w: -0.62}
domain: {box: {v: [-2.5, 2.5], w: [-1.5, 2]}}
modes:
  run: {dynamics: {v: v - v^3/3 - w, w: 0.08*(v + 0.7 - 0.8*w)}}
