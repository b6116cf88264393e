# A relay round three lags. It oscillates for ever, with an amplitude of about 0.16.
states: [y, x2, x3]
domain: {box: {y: [-1.5, 1.5], x2: [-1.5, 1.5], x3: [-1.5, 1.5]}}
modes:
  run: {dynamics: {y: x2 - y, x2: x3 - x2, x3: -sign(y) - x3}}
