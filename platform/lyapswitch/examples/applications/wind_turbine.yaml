# The rotor of a wind turbine under the torque law k·w², in a wind of 7 to 9 m/s.
states: [w]
parameters: {wind: [7, 9], J: 4e7, R: 63, k: 2.1e6}
let: {ratio: w*R/wind, cp: 0.48*(1 - ((ratio - 7.5)/6)^2)}
equilibrium: {w: 0.95}
domain: {box: {w: [0.4, 1.5]}}
modes:
  run: {dynamics: {w: (0.5*1.225*pi*R^2*wind^3*cp/w - k*w^2)/J}}
