states: [x, v]
parameters: {c: 1}
domain: {ball: 1}
modes:
  only: {dynamics: [v, -x - c*v]}
