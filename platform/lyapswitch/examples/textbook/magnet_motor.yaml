# A permanent-magnet motor in the dq frame, under current and speed feedback: A and rad/s. After Krishnan, Electric Motor Drives.
states: [id, iq, w]
parameters: {R: 1.4, L: 0.0058, flux: 0.1546, p: 3, J: 0.00176, B: 0.000388, load: 2}
let:
  vd: -20*id
  vq: 20*(0.2*(100 - w) + 2.9 - iq) + p*flux*100
equilibrium: {id: 0.2, iq: 2.9, w: 99}
domain: {box: {id: [-10, 10], iq: [-15, 20], w: [50, 150]}}
modes:
  drive:
    dynamics:
      id: (vd - R*id + p*w*L*iq)/L
      iq: (vq - R*iq - p*w*(L*id + flux))/L
      w: (1.5*p*flux*iq - B*w - load)/J
