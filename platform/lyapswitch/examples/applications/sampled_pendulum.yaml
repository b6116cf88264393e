# An inverted pendulum whose feedback is sampled every 20 to 50 ms.
states: [theta, w, u]
domain: {box: {theta: [-0.5, 0.5], w: [-2, 2], u: [-30, 30]}}
modes:
  hold: {dynamics: {theta: w, w: 19.6*sin(theta) + u, u: 0}, dwell: [0.02, 0.05]}
switching:
  - {from: hold, to: hold, reset: {u: -45*theta - 9*w}}
