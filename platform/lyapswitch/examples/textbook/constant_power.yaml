# A 48 V bus that feeds a constant-power load through a filter. After Emadi and others (2006).
states: [i, v]
parameters: {E: 48, R: 0.3, L: 200e-6, C: 470e-6, P: 500}
equilibrium: {i: 11.2, v: 44.6}
domain: {box: {i: [-30, 50], v: [15, 70]}}
goal: region
modes:
  bus: {dynamics: {i: (E - R*i - v)/L, v: (i - P/v)/C}}
