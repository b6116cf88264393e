# A spring-loaded mass with negative damping and dry friction. Large swings grow, so the box does not converge.
states: [x, v]
domain: {box: {x: [-5, 5], v: [-5, 5]}}
modes:
  run: {dynamics: {x: v, v: -x + 0.5*v - 0.2*sign(v)}}
