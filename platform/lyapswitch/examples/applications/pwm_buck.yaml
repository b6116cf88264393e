# A buck converter with a fixed duty cycle of 0.5 at 50 kHz. The output ends within its ripple of 12 V.
states: [i, v]
parameters: {E: 24, L: 200e-6, C: 50e-6, R: 5}
equilibrium: {i: 2.4, v: 12}
domain: {box: {i: [0, 5], v: [6, 18]}}
modes:
  on: {dynamics: {i: (E - v)/L, v: (i - v/R)/C}, dwell: [10e-6, 10e-6]}
  off: {dynamics: {i: -v/L, v: (i - v/R)/C}, dwell: [10e-6, 10e-6]}
switching:
  - {from: on, to: off}
  - {from: off, to: on}
