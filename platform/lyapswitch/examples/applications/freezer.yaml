# A freezer whose compressor rests at least three minutes. Degrees and minutes.
states: [T]
parameters: {tau: 240, Ta: [18, 30], Q: 70}
equilibrium: {T: -18}
domain: {box: {T: [-28, -5]}}
modes:
  run: {dynamics: {T: (Ta - T - Q)/tau}, where: T >= -20}
  rest: {dynamics: {T: (Ta - T)/tau}, dwell: [3, 15]}
switching:
  - {from: run, to: rest, when: T <= -20}
  - {from: rest, to: run}
