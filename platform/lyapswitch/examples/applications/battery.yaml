# Two cells in parallel that balance their charge.
states: [s1, s2]
converge: [s1 - s2]
equilibrium: [0.5, 0.5]
domain: {box: {s1: [0.1, 0.9], s2: [0.1, 0.9]}}
let: {current: (0.7*(s1 - s2) + 0.2*(s1^2 - s2^2))/0.05}
modes:
  rest: {dynamics: {s1: -current/9000, s2: current/9000}}
