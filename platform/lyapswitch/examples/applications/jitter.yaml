# A double integrator whose feedback is sampled at any intervals of up to 0.3 s.
states: [p, v, u]
modes:
  hold: {dynamics: {p: v, v: u, u: 0}, dwell: [0, 0.3]}
switching:
  - {from: hold, to: hold, reset: {u: -2*p - 3*v}}
