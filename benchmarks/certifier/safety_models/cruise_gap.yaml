# Adaptive cruise control behind a car that brakes or speeds up by 1 m/s². Does the gap stay over 10 m?
states: [gap, dv, a]
parameters: {lead: [-1, 1], lag: 0.4}
domain: {box: {gap: [0, 80], dv: [-15, 15], a: [-6, 4]}}
initial: 35 <= gap <= 45 and abs(dv) <= 2 and abs(a) <= 0.5
unsafe: gap <= 10
modes:
  follow: {dynamics: {gap: dv, dv: lead - a, a: "(sat(0.2*(gap - 40) + 0.8*dv, -5, 2.5) - a)/lag"}}
