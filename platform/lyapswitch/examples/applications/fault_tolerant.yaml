# An aircraft's short-period motion, whose damper fails and recovers, on average at most once in 4 s.
states: [alpha, q]
modes:
  healthy: {A: [[-1.2, 1], [-9, -4]]}
  failed: {A: [[-0.3, 1], [-1.5, -0.2]]}
switching: arbitrary
dwell: {average: 4, burst: 2}
