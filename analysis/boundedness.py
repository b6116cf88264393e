"""How high a rate each method survives, and the switched presets against the best fixed mode."""

from lyapswitch.sweeps.analysis import Results, boundedness, reach

results = Results.from_command_line(__doc__)
print(boundedness(results).to_string(float_format="{:.4g}".format))
for preset in ("classic", "auto"):
    print(f"\nCollapse of {preset}", reach(results, preset).to_string(float_format="{:.4g}".format), sep="\n")
