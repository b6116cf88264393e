# The quadruple tank at its minimum-phase setting, in cm and s. After Johansson (2000).
states: [h1, h2, h3, h4]
parameters: {g: 981, k1: 3.33, k2: 3.35, v1: 3, v2: 3, c1: 0.7, c2: 0.6}
let:
  q1: 0.071*sqrt(2*g*h1)
  q2: 0.057*sqrt(2*g*h2)
  q3: 0.071*sqrt(2*g*h3)
  q4: 0.057*sqrt(2*g*h4)
equilibrium: [12.4, 12.7, 1.8, 1.4]
domain: {box: {h1: [5, 20], h2: [5, 20], h3: [0.2, 5], h4: [0.2, 5]}}
modes:
  open:
    dynamics: [(q3 - q1 + c1*k1*v1)/28, (q4 - q2 + c2*k2*v2)/32, ((1 - c2)*k2*v2 - q3)/28, ((1 - c1)*k1*v1 - q4)/32]
