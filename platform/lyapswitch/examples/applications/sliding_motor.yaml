# Sliding-mode position control of a motor against an unknown load.
states: [e, w]
parameters: {load: [-2, 2]}
domain: {box: {e: [-1, 1], w: [-5, 5]}}
modes:
  run: {dynamics: {e: w, w: -4*w - 10*sign(w + 4*e) + load}}
