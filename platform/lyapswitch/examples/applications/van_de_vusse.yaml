# The van de Vusse reactor, isothermal, with a feed whose concentration varies. Moles a litre and hours.
states: [ca, cb]
parameters: {k1: 50, k2: 100, k3: 10, D: 34.3, caf: [9, 11]}
equilibrium: {ca: 3, cb: 1.117}
domain: {box: {ca: [0, 10], cb: [0, 3]}}
modes:
  run: {dynamics: {ca: D*(caf - ca) - k1*ca - k3*ca^2, cb: -D*cb + k1*ca - k2*cb}}
