# Two generators with losses ignored. Only their angle and speeds matter.
states: [d1, w1, d2, w2]
converge: [d1 - d2 - 0.3047, w1, w2]
equilibrium: {d1: 0.3047, w1: 0, d2: 0, w2: 0}
domain: {box: {d1: [-0.5, 1.1], w1: [-3, 3], d2: [-0.8, 0.8], w2: [-3, 3]}}
modes:
  run: {dynamics: {d1: w1, w1: (0.3 - sin(d1 - d2) - 0.2*w1)/0.1, d2: w2, w2: (sin(d1 - d2) - 0.3 - 0.3*w2)/0.15}}
