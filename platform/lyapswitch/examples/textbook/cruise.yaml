# PI cruise control in fourth gear, on a road whose slope varies by a degree either way. After Åström and Murray, Feedback Systems.
states: [v, z]
parameters: {m: 1600, g: 9.8, Cr: 0.01, rho: 1.3, Cd: 0.32, A: 2.4, alpha: 12, slope: [-0.0175, 0.0175]}
let:
  torque: 190*(1 - 0.4*(alpha*v/420 - 1)^2)
  throttle: 0.5*(20 - v) + 0.1*z
equilibrium: {v: 20, z: 1.69}
domain: {box: {v: [15, 25], z: [-10, 14]}}
modes:
  drive: {dynamics: {v: (alpha*throttle*torque - m*g*Cr - rho*Cd*A*v^2/2 - m*g*sin(slope))/m, z: 20 - v}}
