# Three equal Kuramoto oscillators at 50 Hz fall into step. After Dörfler and Bullo (2014).
states: [a, b, c]
parameters: {w: 100*pi, K: 2}
converge: [b - a, c - a]
domain: {box: {a: [-0.7, 0.7], b: [-0.7, 0.7], c: [-0.7, 0.7]}}
modes:
  ring:
    dynamics:
      a: w + K*(sin(b - a) + sin(c - a))
      b: w + K*(sin(a - b) + sin(c - b))
      c: w + K*(sin(a - c) + sin(b - c))
