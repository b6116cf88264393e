# Model-reference adaptive control of a first-order plant. The error converges, and the gain need not.
states: [e, gain]
converge: [e]
domain: {box: {e: [-1, 1], gain: [-2, 2]}}
modes:
  run: {dynamics: {e: -3*e + gain*e, gain: -e^2}}
