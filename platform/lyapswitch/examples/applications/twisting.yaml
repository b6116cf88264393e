# The twisting controller on a double integrator with a bounded disturbance.
states: [x, v]
parameters: {d: [-0.5, 0.5]}
domain: {box: {x: [-1, 1], v: [-3, 3]}}
modes:
  run: {dynamics: {x: v, v: -4*sign(x) - 2*sign(v) + d}}
