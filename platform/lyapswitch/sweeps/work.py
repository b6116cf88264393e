"""What a worker does with one job: run it, and turn what happened into rows."""

import json
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import ray
import torch
from torch import nn
from torch.optim.lr_scheduler import CosineAnnealingLR

import lyapswitch
from lyapswitch.core.errors import InputError
from lyapswitch.optim import AffineModel, SwitchedModel, SwitchedOptimizer, fit_mode, states
from lyapswitch.results.study import FIXED_MODES, LOGGED, STEPS
from lyapswitch.sweeps.oscillation import GradientFit
from lyapswitch.sweeps.predictors import RUNG_STEPS, Pilots
from lyapswitch.sweeps.store import Job, Outcome
from lyapswitch.sweeps.task import Task
from lyapswitch.sweeps.training import MODES, make_optimizer, train

SHOCK_AT = 0.75
"""The share of a run that comes before its shock."""
LEAD_IN = 20


def perform(task: Task, job: Job) -> Outcome:
    if job.lr is None:
        return _predict(task, job)
    if job.shocks:
        return Outcome(shocks=[row for size in job.shocks for row in _shocked(task, job, job.lr, size)])
    return _trial(task, job, job.lr)


def _predict(task: Task, job: Job) -> Outcome:
    mode = MODES[job.method]
    pilots = Pilots(lambda: task.model(job.seed), task.loss, lambda: task.batches(job.seed), mode.rule)
    made, short = {}, min(task.steps, RUNG_STEPS)
    for predictor, steps in ((pilots.twin, task.steps), (pilots.climb, short), (pilots.probe, short)):
        began = time.process_time()
        made[predictor.__name__] = predictor(steps), time.process_time() - began
    made["safe"] = pilots.safe(made["probe"][0]), 0.0
    rows = [
        {"method": job.method, "seed": job.seed, "predictor": name, "cpu_seconds": seconds}
        | {key: rate / mode.factor for key, rate in prediction._asdict().items()}
        for name, (prediction, seconds) in made.items()
    ]
    return Outcome(predictions=rows)


def _shocked(task: Task, job: Job, lr: float, size: float) -> list[dict[str, Any]]:
    """The log of a run whose weights get noise of that size, from a little before the shock."""
    moment = int(SHOCK_AT * task.steps)

    @torch.no_grad()
    def shock(step: int, model: nn.Module) -> None:
        if step != moment:
            return
        generator = torch.Generator().manual_seed(job.seed)
        for weights in (p for p in model.parameters() if p.requires_grad):
            noise = torch.randn(weights.shape, generator=generator).to(weights)
            weights.add_(size * weights.square().mean().sqrt() * noise)

    outcome = _trial(task, job, lr, shock)
    assert outcome.steps is not None
    floors = {row["fit"]: row["floor"] for row in outcome.models}
    log = outcome.steps.select(["method", "lr", "seed", *LOGGED]).to_pylist()
    shared = {"trial": f"{job.name}-{size:g}", "size": size}
    kept = log[max(0, min(moment, len(log)) - LEAD_IN) :]
    return [row | shared | {"shocked": row["step"] >= moment, "floor": floors.get(row["fit"])} for row in kept]


def _trial(task: Task, job: Job, lr: float, disturb: Callable[[int, nn.Module], None] | None = None) -> Outcome:
    began = time.process_time()
    model = task.model(job.seed)
    observed = job.method in FIXED_MODES and job.stage != "refine"
    optimizer = make_optimizer(job.method, model, lr, task.steps, observed)
    gradients = GradientFit(model)
    schedule = CosineAnnealingLR(optimizer, task.steps) if job.method == "cosine" else None
    fits: dict[int, SwitchedModel] = {}

    def after_step(step: int) -> None:
        if observed:
            gradients.observe()
        if disturb:
            disturb(step, model)
        if schedule:
            schedule.step()
        elif isinstance(optimizer, SwitchedOptimizer):
            fitted = optimizer.model
            if fitted is not None and fitted is not next(reversed(fits.values()), None):
                fits[step] = fitted

    run = train(task, job.seed, model, optimizer, after_step)
    seconds, count = time.process_time() - began, len(run.loss)
    key = {"trial": job.name, "method": job.method, "lr": lr, "seed": job.seed}
    columns: dict[str, Any] = {name: [value] * count for name, value in (key | {"mode": job.method}).items()}
    columns |= {"step": np.arange(count), "loss": run.loss, "log_gradient": run.log_gradient, "cosine": run.cosine}
    models = [key | row for step, fitted in fits.items() for row in _switched_rows(step, fitted)]
    radius = None
    if isinstance(optimizer, SwitchedOptimizer):
        history = optimizer.history()
        columns |= _history_columns(history, fits)
        if job.method in FIXED_MODES:
            # A run that blows up at once leaves too few steps to fit.
            with suppress(InputError, np.linalg.LinAlgError), np.errstate(all="ignore"):
                alone = _mode_row(job.method, fit_mode([states(history)]))
                models, radius = [key | alone], alone["spectral_radius"]
    trial = key | run.summary() | {"stage": job.stage, "spectral_radius": radius, "cpu_seconds": seconds}
    trial |= {"gradient_radius": gradients.radius, "versions": _versions(task.device)}
    return Outcome(trials=[trial], models=models, steps=STEPS.from_columns(columns))


def _history_columns(history: pd.DataFrame, fits: dict[int, SwitchedModel]) -> dict[str, Any]:
    z = states(history)
    fit, distance = np.full(len(z), None), np.full(len(z), None)
    watched = history["phase"].notna().to_numpy()
    for step, fitted in fits.items():  # each later fit overwrites the steps from its own on
        rows = np.flatnonzero(watched & (np.arange(len(z)) >= step))
        centres = fitted.certificate.centres[history["phase"].iloc[rows].to_numpy(int) % len(fitted.cycle)]
        fit[rows], distance[rows] = step, np.linalg.norm((z[rows] - centres) / fitted.scale, axis=1)
    logged = ("mode", "phase", "lyapunov", "violation", "covered")
    columns = {name: history[name].astype(object).where(history[name].notna(), None).tolist() for name in logged}
    return columns | {"z": z.tolist(), "fit": fit, "distance": distance}


def _mode_row(name: str, mode: AffineModel) -> dict[str, Any]:
    arrays = {"A": mode.A.tolist(), "b": mode.b.tolist(), "axes": mode.uncertainty.axes.tolist()}
    return {"mode": name, "spectral_radius": mode.spectral_radius, **arrays}


def _switched_rows(step: int, fitted: SwitchedModel) -> list[dict[str, Any]]:
    certificate = fitted.certificate
    shared = {"fit": step, "cycle": fitted.cycle, "centres": certificate.centres.tolist(), "P": certificate.P.tolist()}
    shared |= {"mu": certificate.mu, "floor": certificate.floor, "verified": certificate.verified}
    return [shared | _mode_row(name, mode) for name, mode in fitted.modes.items()]


def _versions(device: str) -> str:
    modules = {module.__name__: module.__version__ for module in (lyapswitch, torch, np, ray)}
    return json.dumps({"python": platform.python_version(), **modules, "device": device})
