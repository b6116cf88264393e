# The minimal model of glucose, with insulin dosed on its excess: mg/dl, 1/min and mU/l. After Bergman and others (1981).
states: [G, X, I]
parameters: {p1: 0.028, p2: 0.025, p3: 1.3e-5, n: 0.093, Gb: 81, Ib: 15}
equilibrium: {G: 81, X: 0, I: 15}
domain: {box: {G: [40, 300], X: [-0.01, 0.05], I: [0, 100]}}
goal: region
modes:
  body: {dynamics: {G: -p1*(G - Gb) - X*G, X: -p2*X + p3*(I - Ib), I: -n*(I - Ib) + 0.02*relu(G - Gb)}}
