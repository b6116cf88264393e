# A mass on a spring and damper that strikes a stop 2 cm from its rest.
states: [x, v]
parameters: {m: 0.5, k: 200, c: 1, e: 0.6}
domain: {box: {x: [-0.1, 0.1], v: [-2, 2]}}
modes:
  free: {dynamics: {x: v, v: (-k*x - c*v)/m}, where: x <= 0.02}
switching:
  - {from: free, to: free, when: x >= 0.02 and v >= 0, reset: {v: -e*v}}
