"""What a worker does with one job: run it, and turn what happened into rows."""

from __future__ import annotations

import json
import platform
import time
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import ray
import torch
from torch.optim.lr_scheduler import CosineAnnealingLR

import lyapswitch
from lyapswitch.core.errors import InputError
from lyapswitch.optim import AffineModel, SwitchedModel, SwitchedOptimizer, fit_mode, states
from lyapswitch.results.study import FIXED_MODES, STEPS
from lyapswitch.sweeps.predictors import RUNG_STEPS, Pilots
from lyapswitch.sweeps.store import Job, Outcome
from lyapswitch.sweeps.task import Task
from lyapswitch.sweeps.training import MODES, make_optimizer, train


def perform(task: Task, job: Job) -> Outcome:
    return _predict(task, job) if job.lr is None else _trial(task, job, job.lr)


def _predict(task: Task, job: Job) -> Outcome:
    mode = MODES[job.method]
    pilots = Pilots(lambda: task.model(job.seed), task.loss, lambda: task.batches(job.seed), mode.rule)
    began = time.process_time()
    twin = pilots.twin(task.steps)
    between = time.process_time()
    climb = pilots.climb(min(task.steps, RUNG_STEPS))
    made = {"twin": (twin, between - began), "climb": (climb, time.process_time() - between)}
    made["safe"] = pilots.safe(climb), 0.0
    rows = [
        {"method": job.method, "seed": job.seed, "predictor": name, "cpu_seconds": seconds}
        | {key: rate / mode.factor for key, rate in prediction._asdict().items()}
        for name, (prediction, seconds) in made.items()
    ]
    return Outcome(predictions=rows)


def _trial(task: Task, job: Job, lr: float) -> Outcome:
    began = time.process_time()
    model = task.model(job.seed)
    optimizer = make_optimizer(job.method, model, lr, task.steps, observed=job.stage == "grid")
    schedule = CosineAnnealingLR(optimizer, task.steps) if job.method == "cosine" else None
    fits: dict[int, SwitchedModel] = {}

    def after_step(step: int) -> None:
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
    trial["versions"] = _versions()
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


def _versions() -> str:
    modules = {module.__name__: module.__version__ for module in (lyapswitch, torch, np, ray)}
    return json.dumps({"python": platform.python_version(), **modules})
