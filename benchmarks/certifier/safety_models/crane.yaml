# A gantry crane moves its load 2 m. It parks within 10 cm, and the load swings by less than 0.3 rad.
states: [x, v, th, w]
parameters: {g: 9.81, l: 3}
let: {a: -0.3*x - 1.0*v + 3*th}
domain: {box: {x: [-4, 4], v: [-3, 3], th: [-0.6, 0.6], w: [-1.5, 1.5]}}
initial: -2.05 <= x <= -1.95 and abs(v) <= 0.02 and abs(th) <= 0.01 and abs(w) <= 0.01
unsafe: abs(th) >= 0.3
target: abs(x) <= 0.1 and abs(v) <= 0.1
modes:
  move: {dynamics: {x: v, v: a, th: w, w: -(g*sin(th) + a*cos(th))/l - 0.05*w}}
