# One state of the genetic toggle switch. After Gardner, Cantor and Collins (2000).
states: [u, v]
equilibrium: {u: 155.8, v: 0.1}
domain: {box: {u: [0, 200], v: [0, 16]}}
goal: region
modes:
  cell: {dynamics: {u: 156.25/(1 + v^2.5) - u, v: 15.6/(1 + u) - v}}
