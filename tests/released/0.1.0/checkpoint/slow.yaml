states: [x, y, z]
domain: {ball: 1}
modes:
  only:
    dynamics:
      x: x*(sin(x*y + y*z + z*x)^2 + cos(x*y + y*z + z*x)^2 - 1.00001)
      y: y*(sin(x*y + y*z + z*x)^2 + cos(x*y + y*z + z*x)^2 - 1.00001)
      z: z*(sin(x*y + y*z + z*x)^2 + cos(x*y + y*z + z*x)^2 - 1.00001)
