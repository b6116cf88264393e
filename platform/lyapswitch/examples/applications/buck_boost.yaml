# An averaged buck-boost converter under proportional control of its duty cycle. Amps, volts and seconds.
states: [i, v]
parameters: {E: 15, L: 220e-6, C: 47e-6, R: 20}
let: {d: "sat(0.6 - 0.05*(i - 2.81), 0.05, 0.95)"}
equilibrium: {i: 2.81, v: 22.5}
domain: {box: {i: [0, 6], v: [10, 35]}}
modes:
  averaged: {dynamics: {i: (d*E - (1 - d)*v)/L, v: ((1 - d)*i - v/R)/C}}
