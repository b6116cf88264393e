# A position loop with a dead zone of 0.01 rad in its drive.
states: [th, w]
domain: {box: {th: [-1, 1], w: [-10, 10]}}
modes:
  run: {dynamics: {th: w, w: -100*(th - sat(th, -0.01, 0.01)) - 8*w}}
