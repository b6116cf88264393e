# A drug taken every 7 to 9 hours, through the gut into the blood. Milligrams and hours.
states: [gut, blood]
parameters: {ka: 1.0, ke: 0.17}
equilibrium: {gut: 12, blood: 70}
domain: {box: {gut: [0, 200], blood: [0, 300]}}
modes:
  body: {dynamics: {gut: -ka*gut, blood: ka*gut - ke*blood}, dwell: [7, 9]}
switching:
  - {from: body, to: body, reset: {gut: gut + 100}}
