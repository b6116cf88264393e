# A networked loop drops at most two packets in a row, and then has at least three. The angle stays under 0.5 rad.
time: discrete
states: [th, w]
parameters: {dt: 0.05, wind: [-0.1, 0.1]}
domain: {box: {th: [-1, 1], w: [-4, 4]}}
initial: abs(th) <= 0.1 and abs(w) <= 0.2
unsafe: abs(th) >= 0.5
modes:
  closed: {dynamics: {th: th + dt*w, w: w + dt*(9.8*sin(th) - 30*th - 8*w + wind)}, dwell: [3, .inf]}
  lost: {dynamics: {th: th + dt*w, w: w + dt*(9.8*sin(th) + wind)}, dwell: [1, 2]}
switching: arbitrary
