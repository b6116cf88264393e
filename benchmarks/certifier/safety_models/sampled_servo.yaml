# A position loop is sampled every 10 to 50 ms. After a step of 0.1 m it overshoots by less than 12 cm.
states: [x, v, u]
domain: {box: {x: [-0.2, 0.2], v: [-1, 1], u: [-6, 6]}}
initial: -0.1 <= x <= -0.09 and abs(v) <= 0.01 and abs(u) <= 0.1
unsafe: x >= 0.12
modes:
  hold: {dynamics: {x: v, v: u - 0.5*v, u: 0}, dwell: [0.01, 0.05]}
switching:
  - {from: hold, to: hold, reset: {u: -16*x - 6*v}}
