# Hosts and parasitoids, generation by generation. After Beddington, Free and Lawton (1975).
time: discrete
states: [N, P]
parameters: {r: 1, K: 25, a: 0.1}
equilibrium: {N: 13, P: 5}
domain: {box: {N: [2, 30], P: [0.5, 15]}}
goal: region
modes:
  year: {dynamics: {N: N*exp(r*(1 - N/K) - a*P), P: N*(1 - exp(-a*P))}}
