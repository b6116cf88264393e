# Euler's equations for a spacecraft, with rate feedback on wheels of 0.1 N m. After Wie, Space Vehicle Dynamics and Control.
states: [p, q, r]
parameters: {A: 120, B: 100, C: 80, k: 20}
domain: {box: {p: [-0.1, 0.1], q: [-0.1, 0.1], r: [-0.1, 0.1]}}
modes:
  brake:
    dynamics:
      p: ((B - C)*q*r - sat(k*p, -0.1, 0.1))/A
      q: ((C - A)*r*p - sat(k*q, -0.1, 0.1))/B
      r: ((A - B)*p*q - sat(k*r, -0.1, 0.1))/C
