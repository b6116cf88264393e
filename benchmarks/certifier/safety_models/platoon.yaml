# Three cars follow a leader that brakes or speeds up by 1 m/s². No gap shrinks by 5 m.
states: [e1, v1, e2, v2, e3, v3]
parameters: {lead: [-1, 1], kp: 1, kd: 2}
let: {a1: kp*e1 + kd*v1, a2: kp*e2 + kd*v2, a3: kp*e3 + kd*v3}
domain: {box: {e1: [-10, 10], v1: [-10, 10], e2: [-10, 10], v2: [-10, 10], e3: [-10, 10], v3: [-10, 10]}}
initial: e1^2 + v1^2 + e2^2 + v2^2 + e3^2 + v3^2 <= 0.25
unsafe: e1 <= -5 or e2 <= -5 or e3 <= -5
modes:
  follow: {dynamics: {e1: v1, v1: lead - a1, e2: v2, v2: a1 - a2, e3: v3, v3: a2 - a3}}
