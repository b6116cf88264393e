# A stepper motor that holds a position against a load. The box reaches the next tooth's basin.
states: [theta, w]
parameters: {J: 5e-5, B: 5e-3, Th: 0.4, N: 50, load: 0.1}
equilibrium: {theta: -0.005, w: 0}
domain: {box: {theta: [-0.08, 0.08], w: [-40, 40]}}
modes:
  hold: {dynamics: {theta: w, w: (-Th*sin(N*theta) - B*w - load)/J}}
