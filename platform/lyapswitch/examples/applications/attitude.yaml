# One axis of a satellite with a reaction wheel whose torque is limited.
states: [angle, rate]
domain: {box: {angle: [-0.5, 0.5], rate: [-0.02, 0.02]}}
modes:
  run: {dynamics: {angle: rate, rate: "sat(-2*angle - 40*rate, -0.1, 0.1)/200"}}
