# The super-twisting algorithm.
states: [s, z]
domain: {box: {s: [-1, 1], z: [-2, 2]}}
modes:
  run: {dynamics: {s: -1.5*sqrt(abs(s))*sign(s) + z, z: -1.1*sign(s)}}
