# Claims 2 and 3 on a small budget: the two presets, and the fixed mode that lasts longest.
methods: [damping, classic, auto]
rates: {from: 1e-2, to: 100, per_decade: 1}
seeds: 5
steps: 400
refine: [collapse]
tolerance: 0.8
