# A float switch runs the pump of two tanks in series, under a varying draw. Levels are in metres.
states: [h1, h2]
parameters: {A: 2, q: 0.05, c: 0.025, draw: [0.018, 0.022]}
domain: {box: {h1: [0.1, 3], h2: [0.1, 3]}}
initial: 1.2 <= h1 <= 1.4 and 1.2 <= h2 <= 1.6
unsafe: h1 >= 2 or h2 >= 2.8 or h2 <= 0.5
modes:
  on: {dynamics: {h1: (q - c*sqrt(h1))/A, h2: (c*sqrt(h1) - draw*sqrt(h2))/A}, where: h1 <= 1.5}
  off: {dynamics: {h1: -c*sqrt(h1)/A, h2: (c*sqrt(h1) - draw*sqrt(h2))/A}, where: h1 >= 1}
switching:
  - {from: on, to: off, when: h1 >= 1.5}
  - {from: off, to: on, when: h1 <= 1}
