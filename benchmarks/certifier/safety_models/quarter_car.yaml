# A quarter car on a road whose height changes at up to 0.1 m/s. The suspension's travel stays under 8 cm.
states: [travel, vb, tyre, vw]
parameters: {mb: 300, mw: 40, ks: 16000, c: 1500, kt: 160000, road: [-0.1, 0.1]}
let: {force: -ks*travel - c*(vb - vw)}
domain: {box: {travel: [-0.15, 0.15], vb: [-2, 2], tyre: [-0.05, 0.05], vw: [-4, 4]}}
initial: abs(travel) <= 0.005 and abs(vb) <= 0.02 and abs(tyre) <= 0.001 and abs(vw) <= 0.02
unsafe: abs(travel) >= 0.08
modes:
  ride: {dynamics: {travel: vb - vw, vb: force/mb, tyre: vw - road, vw: (-force - kt*tyre)/mw}}
