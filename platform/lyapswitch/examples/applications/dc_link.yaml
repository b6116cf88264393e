# A DC link with a PI voltage loop and a load that varies by a tenth.
states: [v, z]
parameters: {C: 2.2e-3, P: [1800, 2200], kp: 0.5, ki: 20}
equilibrium: {v: 400, z: 5}
domain: {box: {v: [340, 460], z: [-5, 15]}}
modes:
  run: {dynamics: {v: (kp*(400 - v) + z - P/v)/C, z: ki*(400 - v)}}
