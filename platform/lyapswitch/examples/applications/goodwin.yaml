# A gene that represses itself through two intermediates, too weakly to oscillate.
states: [m, e, p]
equilibrium: [1, 1, 1]
domain: {box: {m: [0, 3], e: [0, 3], p: [0, 3]}}
modes:
  run: {dynamics: {m: 2/(1 + p^4) - m, e: m - e, p: e - p}}
