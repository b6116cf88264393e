# Attitude held by on-off thrusters with a Schmitt trigger, in rad and s. After Bryson, Control of Spacecraft and Aircraft.
states: [angle, rate]
parameters: {a: 0.002, tau: 5, fire: 0.01, stop: 0.005}
let:
  s: angle + tau*rate
domain: {box: {angle: [-0.2, 0.2], rate: [-0.03, 0.03]}}
modes:
  coast: {dynamics: [rate, 0], where: -fire <= s <= fire}
  left: {dynamics: [rate, -a], where: s >= stop}
  right: {dynamics: [rate, a], where: s <= -stop}
switching:
  - {from: coast, to: left, when: s >= fire}
  - {from: coast, to: right, when: s <= -fire}
  - {from: left, to: coast, when: s <= stop}
  - {from: right, to: coast, when: s >= -stop}
