# A grid loses up to 10% of its generation. The frequency stays within 1 Hz of 50, with governor and turbine lags.
states: [f, pm, valve]
parameters: {H: 5, D: 1, droop: 0.05, Tg: 0.2, Tt: 0.5, loss: [0, 0.1]}
domain: {box: {f: [48, 52], pm: [-0.5, 0.5], valve: [-0.6, 0.6]}}
initial: abs(f - 50) <= 0.02 and abs(pm) <= 0.01 and abs(valve) <= 0.01
unsafe: f <= 49 or f >= 51
modes:
  run: {dynamics: {f: 50*(pm - loss - D*(f - 50)/50)/(2*H), pm: (valve - pm)/Tt, valve: (-(f - 50)/50/droop - valve)/Tg}}
