# A DC motor starts under a varying load. It must reach 180 rad/s and draw under 30 A.
states: [i, w]
parameters: {V: 24, R: 1, L: 2e-3, k: 0.1, J: 1e-3, b: 1e-4, load: [0, 0.2]}
domain: {box: {i: [-10, 40], w: [-50, 300]}}
initial: abs(i) <= 0.1 and 0 <= w <= 1
unsafe: i >= 30
target: w >= 180
modes:
  run: {dynamics: {i: (V - R*i - k*w)/L, w: (k*i - b*w - load)/J}}
