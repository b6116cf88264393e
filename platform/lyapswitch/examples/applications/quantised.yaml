# A digital speed loop whose actuator errs by up to half a step of 0.1 V.
time: discrete
states: [w, z]
parameters: {q: [-0.05, 0.05]}
equilibrium: {w: 150, z: 7.5}
domain: {box: {w: [100, 200], z: [0, 15]}}
modes:
  run: {dynamics: {w: 0.95*w + 0.2*(150 - w) + z + q, z: z + 0.02*(150 - w)}}
