# A tank level sampled every 5 to 15 s by a sensor that errs by 1 cm.
states: [h, u]
parameters: {noise: [-0.01, 0.01]}
equilibrium: {h: 1, u: 0.02}
domain: {box: {h: [0.5, 1.5], u: [-0.02, 0.06]}}
modes:
  hold: {dynamics: {h: (u - 0.02*sqrt(h))/2, u: 0}, dwell: [5, 15]}
switching:
  - {from: hold, to: hold, reset: {u: 0.02 + 0.06*(1 - h - noise)}}
