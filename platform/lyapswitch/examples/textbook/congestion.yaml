# Sixty TCP flows under proportional marking, without the delay: packets and s. After Hollot, Misra, Towsley and Gong (2002).
states: [W, q]
parameters: {N: 60, C: 3750, Tp: 0.2, K: 5.86e-5}
let:
  R: q/C + Tp
equilibrium: {W: 15, q: 150}
domain: {box: {W: [5, 30], q: [0, 800]}}
modes:
  link: {dynamics: {W: 1/R - W^2*K*q/(2*R), q: N*W/R - C}}
