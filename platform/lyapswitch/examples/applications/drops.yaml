# An unstable plant whose actuator holds its last value when a packet is lost, at most three times in a row.
time: discrete
states: [x1, x2, u]
let: {k: -4*x1 - 3*x2}
modes:
  received: {dynamics: {x1: x1 + 0.05*x2, x2: 0.05*x1 + x2 + 0.05*k, u: k}}
  lost: {dynamics: {x1: x1 + 0.05*x2, x2: 0.05*x1 + x2 + 0.05*u, u: u}, dwell: [1, 3]}
switching: arbitrary
