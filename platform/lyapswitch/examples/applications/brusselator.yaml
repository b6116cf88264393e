# The Brusselator past its Hopf bifurcation. It is unstable.
states: [x, y]
parameters: {a: 1, b: 2.5}
equilibrium: [1, 2.5]
domain: {box: {x: [0, 4], y: [0, 5]}}
modes:
  run: {dynamics: {x: a - (b + 1)*x + x^2*y, y: b*x - x^2*y}}
