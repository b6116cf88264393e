# PI speed control of a DC motor on a 24 V supply, with back-calculation. Motor data after the Control Tutorials for MATLAB and Simulink.
states: [w, i, z]
parameters: {J: 0.01, b: 0.1, K: 0.01, R: 1, L: 0.5, kp: 30, ki: 60, r: 1}
let:
  asked: kp*(r - w) + ki*z
  V: sat(asked, -24, 24)
equilibrium: {w: 1, i: 10, z: 0.167}
domain: {box: {w: [-1, 3], i: [-10, 30], z: [-1, 1.3]}}
goal: region
modes:
  run: {dynamics: {w: (K*i - b*w)/J, i: (V - R*i - K*w)/L, z: r - w + (V - asked)/kp}}
