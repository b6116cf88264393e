# A ball dropped from about 1 m never rises to 1.3 m.
states: [h, v]
parameters: {g: 9.81, drag: 0.05, e: 0.8}
domain: {box: {h: [0, 2], v: [-8, 8]}}
initial: 0.9 <= h <= 1 and abs(v) <= 0.5
unsafe: h >= 1.3
modes:
  flight: {dynamics: {h: v, v: -g - drag*v}, where: h >= 0}
switching:
  - {from: flight, to: flight, when: h <= 0 and v <= 0, reset: {v: -e*v}}
