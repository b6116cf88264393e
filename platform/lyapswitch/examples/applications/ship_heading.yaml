# A ship's heading under a PD autopilot with a limited rudder, in waves. Degrees and seconds.
states: [heading, r]
parameters: {T: 40, K: 0.1, waves: [-1, 1]}
domain: {box: {heading: [-40, 40], r: [-2, 2]}}
modes:
  run: {dynamics: {heading: r, r: "(K*(sat(-1.5*heading - 25*r, -35, 35) + waves) - r - 0.5*r^3)/T"}}
