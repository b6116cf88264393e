# Claim 3 on a small budget: each preset at a rate that suits it, with the default shocks.
methods: [classic, auto]
rates: [0.003, 100]
seeds: 3
steps: 400
refine: []
