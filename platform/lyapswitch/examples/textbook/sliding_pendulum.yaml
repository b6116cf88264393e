# Sliding-mode control holds a pendulum level, whatever its mass. After Khalil, Nonlinear Systems.
states: [theta, w]
parameters: {g: 9.81, l: 1, k0: 0.02, m: [0.05, 0.2]}
let:
  u: -4*sign(theta - pi/2 + w)
equilibrium: {theta: pi/2, w: 0}
domain: {box: {theta: [-1, 4], w: [-3, 3]}}
modes:
  arm: {dynamics: {theta: w, w: -g/l*sin(theta) - k0/m*w + u/(m*l^2)}}
