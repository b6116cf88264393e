# A thermostat whose burner stays on and off for at least two minutes. Degrees and minutes.
states: [T]
parameters: {tau: 90, Ta: 5, Q: 30}
equilibrium: {T: 20}
domain: {box: {T: [12, 28]}}
modes:
  on: {dynamics: {T: (Ta + Q - T)/tau}, where: T <= 21}
  off: {dynamics: {T: (Ta - T)/tau}, where: T >= 19}
switching:
  - {from: on, to: off, when: T >= 21}
  - {from: off, to: on, when: T <= 19}
dwell: 2
