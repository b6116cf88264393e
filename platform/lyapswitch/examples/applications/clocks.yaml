# Three clocks that agree through links that come and go, each for at least a second. No graph is connected alone.
states: [a, b, c]
converge: [a - b, b - c]
modes:
  first: {dynamics: {a: b - a, b: a - b, c: 0}, dwell: [1, 2]}
  second: {dynamics: {a: 0, b: c - b, c: b - c}, dwell: [1, 2]}
switching: arbitrary
