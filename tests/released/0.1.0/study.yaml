dataset: blobs
hidden: 8
methods: [sgd, classic]
steps: 215
rates: [0.03, 100]
seeds: 1
refine: []
