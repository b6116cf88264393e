"""Each fixed mode's measured thresholds against the predicted ones."""

from lyapswitch.sweeps.analysis import Results, comparisons, safety, scores

results = Results.from_command_line(__doc__)
ratios = comparisons(results).pivot_table("ratio", ["predictor", "event"], "method", "median", sort=False)
print("Predicted over measured, median over seeds", ratios.to_string(float_format="{:.3g}".format), sep="\n")
print("\nScores", scores(results).to_string(float_format="{:.3g}".format), sep="\n")
print("\nThe safe rate", safety(results).to_string(float_format="{:.3g}".format), sep="\n")
