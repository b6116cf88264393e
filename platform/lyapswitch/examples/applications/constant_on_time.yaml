# A buck converter with a constant on-time of 2 microseconds, fired at a valley current.
states: [i, v]
parameters: {E: 12, L: 10e-6, C: 47e-6, R: 1}
equilibrium: {i: 3.3, v: 3.3}
domain: {box: {i: [0, 8], v: [1.5, 5]}}
modes:
  on: {dynamics: {i: (E - v)/L, v: (i - v/R)/C}, dwell: [2e-6, 2e-6]}
  off: {dynamics: {i: -v/L, v: (i - v/R)/C}, where: i >= 2.5}
switching:
  - {from: on, to: off}
  - {from: off, to: on, when: i <= 2.5}
