# Two homogeneous cubic fields under arbitrary switching.
states: [x, y]
modes:
  one: {dynamics: {x: -x^3 + 2*y^3, y: -2*x^3 - y^3}}
  two: {dynamics: {x: -2*x^3 + x*y^2, y: -y^3}}
switching: arbitrary
