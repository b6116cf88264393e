# Two tanks in series with a pump that is switched by the second level, with hysteresis. Metres and seconds.
states: [h1, h2]
parameters: {A: 0.5, a: 0.01, q: 0.02}
equilibrium: {h1: 1, h2: 1}
domain: {box: {h1: [0.2, 2.5], h2: [0.2, 2]}}
modes:
  pumping: {dynamics: {h1: (q - a*sqrt(h1))/A, h2: a*(sqrt(h1) - sqrt(h2))/A}, where: h2 <= 1.02}
  idle: {dynamics: {h1: -a*sqrt(h1)/A, h2: a*(sqrt(h1) - sqrt(h2))/A}, where: h2 >= 0.98}
switching:
  - {from: pumping, to: idle, when: h2 >= 1.02}
  - {from: idle, to: pumping, when: h2 <= 0.98}
