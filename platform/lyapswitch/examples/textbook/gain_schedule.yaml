# Two stable spirals that fast switching destabilises, switched every 8 s on average. After Liberzon, Switching in Systems and Control.
states: [x1, x2]
modes:
  one: {A: [[-0.1, -1], [2, -0.1]]}
  two: {A: [[-0.1, -2], [1, -0.1]]}
switching: arbitrary
dwell: {average: 8, burst: 2}
