# A type-2 phase-locked loop of 1 kHz, 200 Hz off its centre: rad and rad/s. After Gardner, Phaselock Techniques.
states: [phase, w]
parameters: {wn: 2*pi*1000, zeta: 0.707, offset: 2*pi*200}
equilibrium: {phase: 0, w: 1257}
domain: {box: {phase: [-3, 3], w: [-15000, 17000]}}
goal: region
modes:
  track: {dynamics: {phase: offset - w - 2*zeta*wn*sin(phase), w: wn^2*sin(phase)}}
