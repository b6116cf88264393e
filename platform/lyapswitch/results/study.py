"""The tables that `lyapswitch sweep` writes."""

import pyarrow as pa

from lyapswitch.results.table import Column, Table, widened

FIXED_MODES = ("sgd", "momentum", "adam", "damping")
SWITCHED = ("classic", "auto")
EVENT_COLUMNS = {"onset": "onset", "spike": "spike", "collapse": "diverged"}
"""Each event, from the mildest, and the column of `trials` that holds it."""
EVENTS = tuple(EVENT_COLUMNS)
RADII = ("spectral_radius", "gradient_radius")

_TEXT, _REAL, _WHOLE, _FLAG = pa.string(), pa.float64(), pa.int64(), pa.bool_()
_VECTOR = pa.list_(_REAL)
_MATRIX = pa.list_(_VECTOR)
_METHOD = Column("method", _TEXT, "The method's name in the config.")
_SEED = Column("seed", _WHOLE, "Fixes the starting weights and the batches.")
_RUN = [
    Column("trial", _TEXT, "The run's name, made of its method, seed and rate."),
    _METHOD,
    Column("lr", _REAL, "The base rate η. `momentum` steps at 2η, and `damping` at η/4."),
    _SEED,
]
_CONFIG = Column("config", _TEXT, "The whole config as JSON, which `lyapswitch sweep` reads as it reads YAML.")

STUDY = Table(
    "study",
    1,
    [
        _CONFIG,
        Column("task", _TEXT, "Checksums of the data and of the model's layout. A resumed study must match them."),
        Column("chance", _REAL, "The test accuracy of the best constant answer."),
    ],
)

TRIALS: Table = Table(
    "trials",
    2,
    [
        *_RUN,
        Column("stage", _TEXT, "`grid`; or `refine` or `radius`, for the bisection of an event or of a radius."),
        Column("accuracy", _REAL, "On the test set at the end, from 0 to 1. For a regression, R² cut off at 0."),
        Column("diverged", _FLAG, "Whether the run collapsed."),
        Column("spike", _FLAG, "Whether it spiked or collapsed."),
        Column("onset", _FLAG, "Whether it oscillated, spiked or collapsed."),
        Column("stopped", _TEXT, "Why it was stopped early: `blew_up` or `died`. Null if it was not."),
        Column("onset_step", _WHOLE, "The step at which it first oscillated, or null."),
        Column("spike_step", _WHOLE, "The step at which its loss first spiked, or null."),
        Column("steps", _WHOLE, "Updates taken, calibration included. Each costs one gradient."),
        Column("start_loss", _REAL, "The untrained network's worst loss over the first eight batches."),
        Column("final_loss", _REAL, "The last batch's loss."),
        Column("spectral_radius", _REAL, "ρ(Ā) of the model fitted to this run. Fixed modes, unless `refine`."),
        Column("gradient_radius", _REAL, "The same for the gradient along its top directions. Null in version 1."),
        Column("cpu_seconds", _REAL, "Processor time for training, testing and any calibration."),
        Column("node", _TEXT, "The id of the Ray node that ran it."),
        _CONFIG,
        Column("versions", _TEXT, "The worker's Python, lyapswitch, torch, NumPy, Ray and device, as JSON."),
    ],
    {1: lambda rows: widened(rows, TRIALS.columns)},
)

LOGGED = ("step", "loss", "mode", "fit", "lyapunov", "distance", "violation", "covered")
"""The columns of `steps` that `shocks` has too."""

STEPS = Table(
    "steps",
    1,
    [
        *_RUN,
        Column("step", pa.int32(), "Counted from 0."),
        Column("loss", pa.float32(), "The batch's loss before the update."),
        Column("log_gradient", pa.float32(), "The natural log of the gradient's norm."),
        Column("cosine", pa.float32(), "The cosine between this gradient and the one before."),
        Column("z", pa.list_(pa.float32()), "The preset's state. Null for `cosine`, and for refined fixed modes."),
        Column("mode", _TEXT, "The update rule that ran."),
        Column("fit", pa.int32(), "The `fit` in `models` that was in force. Null, as are those below, if none was."),
        Column("phase", pa.int8(), "The cycle's phase i."),
        Column("lyapunov", _REAL, "Vᵢ(z). The floor is V ≤ 1."),
        Column("distance", _REAL, "‖z − ρᵢ‖, each coordinate in its own standard deviations."),
        Column("violation", _FLAG, "Whether V exceeded (1 − μ) times the previous V, plus μ."),
        Column("covered", _FLAG, "Whether z lay within the fitted uncertainty of its prediction."),
    ],
)

MODELS = Table(
    "models",
    1,
    [
        *_RUN,
        Column("fit", _WHOLE, "The first step that this fit was in force for. Null for a fixed mode's."),
        Column("mode", _TEXT, "The mode that the row models, as z⁺ = A z + b + w."),
        Column("A", _MATRIX, "By rows."),
        Column("b", _VECTOR, "The offset."),
        Column("axes", _MATRIX, "By rows. Its columns are the half-axes of the set that holds w."),
        Column("spectral_radius", _REAL, "ρ(A)."),
        Column("cycle", pa.list_(_TEXT), "Each phase's mode. Null, as are those below, for a fixed mode."),
        Column("centres", _MATRIX, "ρᵢ for each phase."),
        Column("P", pa.list_(_MATRIX), "Pᵢ for each phase."),
        Column("mu", _REAL, "The decrease μ that V must show in a step."),
        Column("floor", _REAL, "The longest half-axis of V ≤ 1, in standard deviations of z."),
        Column("verified", _FLAG, "Whether the eigenvalues confirm the decrease inequality."),
    ],
)

SHOCKS = Table(
    "shocks",
    1,
    [
        *_RUN,
        Column("size", _REAL, "The noise added to each tensor, over the root mean square of its weights."),
        Column("shocked", _FLAG, "Whether the shock came before this step."),
        *(column for column in STEPS.columns if column.name in LOGGED),
        Column("floor", _REAL, "That of the fit in force, as in `models`."),
    ],
)

PREDICTIONS = Table(
    "predictions",
    1,
    [
        _METHOD,
        _SEED,
        Column("predictor", _TEXT, "`twin`, `climb`, `probe` or `safe`. Others follow from the radii, or from `twin`."),
        Column("rate", _REAL, "The predicted base rate. Not finite if there is no prediction."),
        Column("highest_rate", _REAL, "The highest base rate that its pilots ran at."),
        Column("cpu_seconds", _REAL, "Processor time that it added."),
    ],
)

THRESHOLDS = Table(
    "thresholds",
    1,
    [
        _METHOD,
        _SEED,
        Column("event", _TEXT, "`onset`, `spike` or `collapse`."),
        Column("below", _REAL, "The highest rate tried under `above`. Null if the lowest rate showed the event."),
        Column("above", _REAL, "The lowest rate that showed the event. Null if none did."),
    ],
)

VERDICTS = Table(
    "verdicts",
    1,
    [
        Column("claim", _WHOLE, "1, 2 or 3."),
        Column("subject", _TEXT, "`fixed modes`, or the preset."),
        Column("verdict", _TEXT, "`supported`, `not supported`, `inconclusive` or `not tested`."),
        Column("statistic", _TEXT, "What `estimate` measures."),
        Column("estimate", _REAL, "Its mean over seeds, geometric for a ratio."),
        Column("low", _REAL, "The lower end of its 95% Student interval over seeds. Null for one seed."),
        Column("high", _REAL, "The upper end."),
        Column("seeds", _WHOLE, "How many seeds gave a value."),
        Column("detail", _TEXT, "The other figures that the verdict should be read with."),
    ],
)

TABLES = (STUDY, TRIALS, STEPS, MODELS, PREDICTIONS, THRESHOLDS, VERDICTS)
"""Every study has these. One that gives shocks has `SHOCKS` too."""
