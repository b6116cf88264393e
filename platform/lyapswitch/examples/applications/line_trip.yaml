# A generator on two lines, one of which may trip and close again, at most every 5 s.
states: [delta, w]
parameters: {M: 0.03, D: 0.06, Pm: 0.8}
equilibrium: {delta: 0.46, w: 0}
domain: {box: {delta: [-0.8, 1.8], w: [-8, 8]}}
modes:
  both: {dynamics: {delta: w, w: (Pm - 1.8*sin(delta) - D*w)/M}}
  one: {dynamics: {delta: w, w: (Pm - 1.4*sin(delta) - D*w)/M}}
switching: arbitrary
dwell: 5
