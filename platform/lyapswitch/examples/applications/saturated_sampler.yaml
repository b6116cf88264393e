# A double integrator with a limited actuator, sampled every 50 to 100 ms.
states: [x, v, u]
domain: {box: {x: [-2, 2], v: [-2, 2], u: [-1.5, 1.5]}}
modes:
  hold: {dynamics: {x: v, v: u, u: 0}, dwell: [0.05, 0.1]}
switching:
  - {from: hold, to: hold, reset: {u: sat(-2*x - 3*v, -1, 1)}}
