# The basic model of a viral infection, at its chronic state. Cells and virions a microlitre, and days.
states: [T, I, V]
parameters: {s: 10, d: 0.01, beta: 5e-5, delta: 0.5, p: 100, c: 3}
equilibrium: {T: 300, I: 14, V: 467}
domain: {box: {T: [150, 450], I: [2, 40], V: [50, 1400]}}
goal: region
modes:
  run: {dynamics: {T: s - d*T - beta*T*V, I: beta*T*V - delta*I, V: p*I - c*V}}
