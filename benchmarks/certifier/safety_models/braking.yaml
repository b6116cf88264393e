# A car at up to 30 m/s brakes after 0.5 to 1 s, on a road of varying grip. It stops within 130 m.
states: [s, v]
parameters: {grip: [6, 9]}
domain: {box: {s: [-10, 200], v: [-1, 40]}}
initial: {react: s == 0 and 25 <= v <= 30}
target: v <= 0.1
unsafe: s >= 130
modes:
  react: {dynamics: {s: v, v: -0.0004*v^2}, dwell: [0.5, 1]}
  brake: {dynamics: {s: v, v: -grip - 0.0004*v^2}, where: v >= 0}
  stopped: {dynamics: {s: 0, v: 0}}
switching:
  - {from: react, to: brake}
  - {from: brake, to: stopped, when: v <= 0}
