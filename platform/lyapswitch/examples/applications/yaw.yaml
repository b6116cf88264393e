# Sideslip and yaw rate of a car at 25 m/s with tyres that saturate, in a steady turn.
states: [beta, r]
parameters: {m: 1500, Iz: 2500, a: 1.2, b: 1.4, v: 25, steer: 0.02}
let:
  front: 7900*sin(1.3*atan(8*(steer - beta - a*r/v)))
  rear: 6800*sin(1.3*atan(11*(b*r/v - beta)))
equilibrium: {beta: -0.013, r: 0.13}
domain: {box: {beta: [-0.15, 0.15], r: [-0.6, 0.8]}}
modes:
  turn: {dynamics: {beta: (front + rear)/(m*v) - r, r: (a*front - b*rear)/Iz}}
