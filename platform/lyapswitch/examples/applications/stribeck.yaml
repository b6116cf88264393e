# A mass pulled at 0.1 m/s through a spring, with Stribeck friction and enough damping to slide steadily.
states: [stretch, v]
parameters: {m: 1, k: 100, c: 6}
let: {friction: (1 + 0.5*exp(-(v/0.05)^2))*sign(v)}
equilibrium: {stretch: 0.016, v: 0.1}
domain: {box: {stretch: [-0.02, 0.05], v: [-0.2, 0.4]}}
goal: region
modes:
  run: {dynamics: {stretch: 0.1 - v, v: (k*stretch - c*v - friction)/m}}
