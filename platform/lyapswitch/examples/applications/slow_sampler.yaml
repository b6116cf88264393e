# The double integrator sampled too slowly. It is unstable.
states: [p, v, u]
modes:
  hold: {dynamics: {p: v, v: u, u: 0}, dwell: [0.1, 0.8]}
switching:
  - {from: hold, to: hold, reset: {u: -2*p - 3*v}}
