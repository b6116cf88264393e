# A bioreactor with Haldane growth, in g/l and hours. Too much substrate washes it out. After Bequette, Process Control.
states: [x, s]
parameters: {D: 0.3, sf: 4, Y: 0.4}
let:
  mu: 0.53*s/(0.12 + s + 0.4545*s^2)
equilibrium: {x: 1.53, s: 0.175}
domain: {box: {x: [0, 3], s: [0, 2]}}
goal: region
modes:
  run: {dynamics: {x: (mu - D)*x, s: D*(sf - s) - mu*x/Y}}
