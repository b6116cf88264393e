# Two stable modes that push the state onto the line x2 = 0, along which it slides away from the origin.
states: [x1, x2]
domain: {ball: 1}
exclude: 0.05
modes:
  above: {A: [[1, 3], [-2, -3]], where: x2 >= 0}
  below: {A: [[1, -3], [2, -3]], where: x2 <= 0}
switching: arbitrary
