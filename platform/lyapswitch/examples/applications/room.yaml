# A room with a heavy wall and a thermostat, under an outdoor temperature of -5 to 10 degrees. Hours.
states: [air, wall]
parameters: {out: [-5, 10]}
equilibrium: {air: 20, wall: 15}
domain: {box: {air: [10, 30], wall: [5, 25]}}
let: {loss: 2*(wall - air) + 0.2*(out - air), store: 0.1*(air - wall) + 0.03*(out - wall)}
modes:
  heating: {dynamics: {air: loss + 30, wall: store}, where: air <= 20.5}
  idle: {dynamics: {air: loss, wall: store}, where: air >= 19.5}
switching:
  - {from: heating, to: idle, when: air >= 20.5}
  - {from: idle, to: heating, when: air <= 19.5}
