# Feedback that is sent again when its error reaches a tenth of the state.
states: [x, held]
domain: {box: {x: [-2, 2], held: [-3, 3]}}
modes:
  hold: {dynamics: {x: x - 3*held, held: 0}, where: abs(held - x) <= 0.1*abs(x)}
switching:
  - {from: hold, to: hold, when: abs(held - x) >= 0.1*abs(x), reset: {held: x}}
