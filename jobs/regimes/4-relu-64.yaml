# A ReLU network at full batch.
hidden: 64
loss: squared
train_size: 200
batch_size: full
methods: [sgd]
rates: {from: 1e-3, to: 10, per_decade: 1}
seeds: 3
steps: 120
refine: [onset, collapse, radius]
tolerance: 0.2
