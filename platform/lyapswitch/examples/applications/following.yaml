# Adaptive cruise control behind a leader whose acceleration is unknown. Metres and seconds.
states: [gap, dv, a]
parameters: {lead: [-0.5, 0.5], tau: 0.4}
let: {command: "sat(0.4*(gap - 30) + 1.1*dv, -3, 2)"}
equilibrium: {gap: 30, dv: 0, a: 0}
domain: {box: {gap: [20, 40], dv: [-4, 4], a: [-3.5, 3.5]}}
modes:
  follow: {dynamics: {gap: dv, dv: lead - a, a: (command - a)/tau}}
