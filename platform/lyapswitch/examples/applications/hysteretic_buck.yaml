# A buck converter under hysteretic current control, whose supply sags and swells by a fifth.
states: [i, v]
parameters: {E: [38, 58], L: 47e-6, C: 220e-6, R: 1.2}
equilibrium: {i: 10, v: 12}
domain: {box: {i: [0, 20], v: [5, 20]}}
modes:
  on: {dynamics: {i: (E - v)/L, v: (i - v/R)/C}, where: i <= 10.5}
  off: {dynamics: {i: -v/L, v: (i - v/R)/C}, where: i >= 9.5}
switching:
  - {from: on, to: off, when: i >= 10.5}
  - {from: off, to: on, when: i <= 9.5}
