# A dose of 100 mg is taken every 6 to 10 hours. The plasma level stays under 12 mg/l.
states: [gut, plasma]
parameters: {ka: 1.2, ke: 0.15, V: 30}
domain: {box: {gut: [0, 200], plasma: [0, 20]}}
initial: 99 <= gut <= 101 and 0 <= plasma <= 0.1
unsafe: plasma >= 12
modes:
  wait: {dynamics: {gut: -ka*gut, plasma: ka*gut/V - ke*plasma}, dwell: [6, 10]}
switching:
  - {from: wait, to: wait, reset: {gut: gut + 100}}
