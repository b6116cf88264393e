# A generator on an infinite bus, with one line out: radians and per-unit speed. After Kundur, Power System Stability and Control.
states: [delta, w]
parameters: {H: 3.5, D: 10, Pm: 0.9, Pmax: 1.1024, w0: 377}
equilibrium: {delta: 0.955, w: 0}
domain: {box: {delta: [-0.5, 2.5], w: [-0.02, 0.02]}}
goal: region
modes:
  swing: {dynamics: {delta: w0*w, w: (Pm - Pmax*sin(delta) - D*w)/(2*H)}}
