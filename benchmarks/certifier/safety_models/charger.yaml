# A 2.5 Ah cell is charged at constant current, then constant voltage. It must reach 90% and stay under 45 °C.
states: [soc, T]
parameters: {Q: 9000, R: 0.05, I: 2.5, C: 45, h: 0.05, air: [15, 30]}
let: {ocv: 3.4 + 0.8*soc, cv: (4.2 - ocv)/R}
domain: {box: {soc: [0, 1], T: [0, 60]}}
initial: {current: 0.1 <= soc <= 0.3 and 15 <= T <= 30}
target: soc >= 0.9
unsafe: T >= 45
outside: ignore
modes:
  current: {dynamics: {soc: I/Q, T: (R*I^2 - h*(T - air))/C}, where: ocv + R*I <= 4.2}
  voltage: {dynamics: {soc: cv/Q, T: (R*cv^2 - h*(T - air))/C}, where: ocv + R*I >= 4.2}
switching:
  - {from: current, to: voltage, when: ocv + R*I >= 4.2}
