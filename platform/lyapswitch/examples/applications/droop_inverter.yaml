# A droop-controlled inverter on a stiff grid, with its power measurement filtered. Radians, watts and seconds.
states: [delta, P]
parameters: {m: 3e-4, wc: 31.4, Pmax: 50e3, Pset: 20e3}
equilibrium: {delta: 0.41, P: 20000}
domain: {box: {delta: [-1, 2], P: [-50e3, 80e3]}}
modes:
  run: {dynamics: {delta: m*(Pset - P), P: wc*(Pmax*sin(delta) - P)}}
