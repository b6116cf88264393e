# Linear least squares with the noise of batches.
hidden: 0
loss: squared
methods: [sgd]
rates: {from: 1e-3, to: 10, per_decade: 1}
seeds: 3
steps: 120
refine: [onset, collapse, radius]
tolerance: 0.2
