# A PD position servo with Coulomb friction and a current limit. It sticks within 0.01 rad.
states: [theta, w]
parameters: {J: 0.002, b: 0.001, Tc: 0.02, kp: 2, kd: 0.08}
let: {torque: "sat(-kp*theta - kd*w, -1, 1)"}
domain: {box: {theta: [-1, 1], w: [-30, 30]}}
modes:
  run: {dynamics: {theta: w, w: (torque - b*w - Tc*sign(w))/J}}
