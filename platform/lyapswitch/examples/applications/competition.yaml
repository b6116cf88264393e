# Two species that compete and coexist. Individuals and years.
states: [n1, n2]
parameters: {r1: 0.8, r2: 0.5, K1: 1000, K2: 800}
equilibrium: {n1: 750, n2: 500}
domain: {box: {n1: [50, 1500], n2: [50, 1200]}}
modes:
  grow: {dynamics: {n1: r1*n1*(1 - (n1 + 0.5*n2)/K1), n2: r2*n2*(1 - (n2 + 0.4*n1)/K2)}}
