# Predators that saturate, at a stable coexistence.
states: [prey, predators]
equilibrium: {prey: 40, predators: 33.3}
domain: {box: {prey: [5, 100], predators: [5, 80]}}
modes:
  run: {dynamics: {prey: prey*(1 - prey/90) - prey*predators/(20 + prey), predators: predators*(0.6*prey/(20 + prey) - 0.4)}}
