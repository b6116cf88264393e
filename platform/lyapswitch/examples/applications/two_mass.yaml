# A drive with an elastic shaft under proportional speed control and a known load.
states: [w1, twist, w2]
parameters: {J1: 0.05, J2: 0.1, k: 300, c: 0.1, load: 5}
let: {shaft: k*twist + c*(w1 - w2), torque: "sat(5 + 2*(100 - w1), -30, 30)"}
equilibrium: {w1: 100, twist: 0.0167, w2: 100}
domain: {box: {w1: [80, 120], twist: [-0.2, 0.2], w2: [80, 120]}}
modes:
  run: {dynamics: {w1: (torque - shaft)/J1, twist: w1 - w2, w2: (shaft - load)/J2}}
