# A reactor with three steady states, asked about the cold one over a box that holds the others.
states: [x, T]
equilibrium: {x: 0.144, T: 0.886}
let: {rate: 0.072*(1 - x)*exp(T/(1 + T/20))}
domain: {box: {x: [0, 1], T: [0, 6]}}
modes:
  run: {dynamics: {x: -x + rate, T: -1.3*T + 8*rate}}
