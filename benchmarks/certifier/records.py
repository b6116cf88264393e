"""The table that the benchmark writes."""

import pyarrow as pa

from lyapswitch.results.table import Column, Table

RUNS = Table(
    "certifier_runs",
    1,
    [
        Column("suite", pa.string(), "the suite"),
        Column("case", pa.string(), "the problem, and what varies"),
        Column("tool", pa.string(), "lyapswitch, dreal, plain dreal, published or fossil"),
        Column("seed", pa.int32(), "the seed"),
        Column("outcome", pa.string(), "the verdict; witnessed, if a witness was replayed; or capped, or crashed"),
        Column("cpu_seconds", pa.float64(), "processor time, child processes included; a lower bound if capped"),
        Column("wall_seconds", pa.float64(), "elapsed time"),
        Column("conditions_share", pa.float64(), "the part of the time before the three conditions were first proved"),
        Column("learning_share", pa.float64(), "the part of the time outside the verifier"),
        Column("boxes", pa.int64(), "boxes that the native verifier looked at"),
        Column("peak_bytes", pa.int64(), "resident memory, summed over the processes, at its highest"),
        Column("cores", pa.int32(), "cores that the run could use"),
        Column("candidate", pa.string(), "the functions that were proved"),
        Column("pure_network", pa.bool_(), "each is affine maps and tanh alone, with no product of states"),
        Column("bound", pa.float64(), "the certificate's bound; 0 for convergence"),
        Column("share", pa.float64(), "the region's share of the domain"),
        Column("dwell", pa.float64(), "the dwell time proved"),
        Column("true_share", pa.float64(), "the region's share of the true region of attraction, where that is known"),
        Column("outside", pa.int64(), "grid points in the region and outside the true one"),
        Column("note", pa.string(), "why the answer was not better, or what the run said"),
        Column("load", pa.float64(), "the machine's load average over the minute before the run ended"),
        Column("processor", pa.string(), "the processor's model"),
        Column("started", pa.string(), "when the benchmark began"),
    ],
)
