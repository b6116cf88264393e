# A compressor cycles on the air's temperature. The food cools to between 2 and 7 °C, and stays there.
states: [air, food]
parameters: {room: [18, 28]}
let: {leak: (room - air)/3000 + (food - air)/600}
domain: {box: {air: [-5, 30], food: [-5, 30]}}
initial: {on: 18 <= air <= 22 and 18 <= food <= 22}
remain: 2 <= food <= 7
modes:
  on: {dynamics: {air: leak - 0.03, food: (air - food)/2400}, where: air >= 3}
  off: {dynamics: {air: leak, food: (air - food)/2400}, where: air <= 5}
switching:
  - {from: on, to: off, when: air <= 3}
  - {from: off, to: on, when: air >= 5}
