# A moored buoy whose only damping is quadratic drag. Its linearisation is neutral.
states: [x, v]
parameters: {m: 500, k: 2000, c: 300}
domain: {box: {x: [-1, 1], v: [-2, 2]}}
modes:
  heave: {dynamics: {x: v, v: (-k*x - c*v*abs(v))/m}}
