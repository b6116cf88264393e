# Load-frequency control of one area, with a dead band in the governor and a load that wanders. Hertz and per unit.
states: [f, pm, pv]
parameters: {Kp: 120, Tp: 20, Tt: 0.3, Tg: 0.08, R: 2.4, load: [-0.01, 0.01]}
let: {seen: "f - sat(f, -0.015, 0.015)"}
domain: {box: {f: [-1, 1], pm: [-0.5, 0.5], pv: [-0.5, 0.5]}}
modes:
  run: {dynamics: {f: (Kp*(pm - load) - f)/Tp, pm: (pv - pm)/Tt, pv: (-seen/R - pv)/Tg}}
