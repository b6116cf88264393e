# A generator rides through a fault that is cleared in 50 to 100 ms.
states: [delta, w]
parameters: {M: 0.02, D: 0.02, Pm: 0.9, Pe: 1.8}
domain: {box: {delta: [-2, 4], w: [-30, 30]}}
initial: {fault: 0.5 <= delta <= 0.55 and abs(w) <= 0.1}
unsafe: delta >= 3
modes:
  fault: {dynamics: {delta: w, w: (Pm - D*w)/M}, dwell: [0.05, 0.1]}
  cleared: {dynamics: {delta: w, w: (Pm - Pe*sin(delta) - D*w)/M}}
switching:
  - {from: fault, to: cleared}
