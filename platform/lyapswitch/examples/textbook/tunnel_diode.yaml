# The low state of a tunnel-diode latch, in V, mA and ns. After Khalil, Nonlinear Systems.
states: [v, i]
let:
  h: 17.76*v - 103.79*v^2 + 229.62*v^3 - 226.31*v^4 + 83.72*v^5
equilibrium: {v: 0.063, i: 0.758}
domain: {box: {v: [-0.1, 0.4], i: [0, 1.5]}}
goal: region
modes:
  latch: {dynamics: {v: 0.5*(i - h), i: 0.2*(1.2 - v - 1.5*i)}}
