# The reversed Van der Pol oscillator with μ = 3. Its limit cycle has sharp corners.
goal: region
states: [x, y]
parameters: {mu: 3}
domain:
  box: {x: [-3, 3], y: [-6, 6]}
modes:
  only:
    dynamics:
      x: -y
      y: x - mu*(1 - x^2)*y
