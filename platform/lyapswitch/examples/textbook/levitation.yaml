# A ball held 5 cm under a magnet by PD control of the current. Plant after Khalil, Nonlinear Systems.
states: [y, v]
parameters: {m: 0.1, k: 0.001, g: 9.81, a: 0.05, L0: 0.01}
let:
  i: sat(6.26 + 200*(y - 0.05) + 10*v, 0, 12)
equilibrium: {y: 0.05, v: 0}
domain: {box: {y: [0.01, 0.1], v: [-0.5, 0.5]}}
goal: region
modes:
  hold: {dynamics: {y: v, v: g - k*v/m - L0*a*i^2/(2*m*(a + y)^2)}}
