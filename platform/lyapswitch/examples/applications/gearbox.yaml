# Cruise control through two gears that shift with hysteresis.
states: [v, z]
equilibrium: {v: 25, z: 0.3}
let: {u: "sat(0.2*(25 - v) + z, 0, 1)", drag: 150 + 0.45*v^2}
domain: {box: {v: [15, 32], z: [-0.5, 1.2]}}
modes:
  low: {dynamics: {v: (2400*u - drag)/1200, z: 0.01*(25 - v)}, where: v <= 21}
  high: {dynamics: {v: (1500*u - drag)/1200, z: 0.01*(25 - v)}, where: v >= 19}
switching:
  - {from: low, to: high, when: v >= 21}
  - {from: high, to: low, when: v <= 19}
