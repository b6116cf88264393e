# Wheel slip under a sliding-mode brake controller, on a road whose grip varies.
states: [slip]
parameters: {mu: [0.6, 1.0], v: 20, r: 0.3, J: 1, Fz: 3500}
let: {force: Fz*mu*(1.28*(1 - exp(-24*slip)) - 0.52*slip), brake: 1000 - 600*sign(slip - 0.15)}
equilibrium: {slip: 0.15}
domain: {box: {slip: [0.02, 0.6]}}
modes:
  braking: {dynamics: {slip: r*(brake - r*force)/(J*v)}}
