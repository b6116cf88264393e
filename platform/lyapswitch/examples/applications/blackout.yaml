# An inverted pendulum with a limited torque, whose controller drops out for up to 50 ms, at most once a second.
states: [th, w]
parameters: {g: 9.81, l: 0.5}
domain: {box: {th: [-0.8, 0.8], w: [-3, 3]}}
modes:
  control: {dynamics: {th: w, w: g/l*sin(th) + sat(-60*th - 12*w, -15, 15)}, dwell: [1, .inf]}
  out: {dynamics: {th: w, w: g/l*sin(th)}, dwell: [0, 0.05]}
switching: arbitrary
goal: region
