# Lane keeping with look-ahead, at any speed from 15 to 30 m/s. Vehicle after Rajamani, Vehicle Dynamics and Control.
states: [e1, d1, e2, d2]
parameters: {m: 1573, Iz: 2873, lf: 1.1, lr: 1.58, Cf: 160000, Cr: 160000, V: [15, 30]}
let:
  steer: -0.05*(e1 + 15*e2)
domain: {box: {e1: [-1, 1], d1: [-2, 2], e2: [-0.1, 0.1], d2: [-0.5, 0.5]}}
modes:
  follow:
    dynamics:
      e1: d1
      d1: (-(Cf + Cr)*d1/V + (Cf + Cr)*e2 + (Cr*lr - Cf*lf)*d2/V + Cf*steer)/m
      e2: d2
      d2: ((Cr*lr - Cf*lf)*d1/V + (Cf*lf - Cr*lr)*e2 - (Cf*lf^2 + Cr*lr^2)*d2/V + Cf*lf*steer)/Iz
