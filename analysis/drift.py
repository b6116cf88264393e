"""The drift of V and the decay of the distance outside the floor, for each preset and seed."""

from lyapswitch.sweeps.analysis import Results, drift, drift_by_seed

results = Results.from_command_line(__doc__)
print(drift_by_seed(results).sort_index().to_string(float_format="{:.4g}".format))
if len(results.shocks):
    after = drift_by_seed(results, shocked=True).sort_index()
    print("\nAfter the shocks", after.to_string(float_format="{:.4g}".format), sep="\n")
print("\nMedian over seeds", drift(results).to_string(float_format="{:.4g}".format), sep="\n")
