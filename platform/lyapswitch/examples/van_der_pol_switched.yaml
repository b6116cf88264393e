# Two reversed Van der Pol oscillators, switched at will.
goal: region
states: [x, y]
domain:
  box: {x: [-2.5, 2.5], y: [-3.5, 3.5]}
modes:
  gentle:
    dynamics:
      x: -y
      y: x - 0.7*(1 - x^2)*y
  sharp:
    dynamics:
      x: -y
      y: x - 1.3*(1 - x^2)*y
switching: arbitrary
