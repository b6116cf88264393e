# A pendulum whose length is switched. Fast switching pumps it like a swing; slow switching cannot.
states: [s, v]
domain: {ball: 1}
exclude: 0.05
modes:
  long:
    dynamics:
      s: v
      v: -sin(s) - 0.5*v
  short:
    dynamics:
      s: v
      v: -6*sin(s) - 0.5*v
switching: arbitrary
dwell: minimize
