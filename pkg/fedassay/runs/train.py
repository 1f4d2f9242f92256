"""Training phases to their end, from their checkpoint if there is one."""

import logging
import os
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from fedassay.declare import load
from fedassay.engine.federation import Federation
from fedassay.engine.sensitivity import check_sensitivity
from fedassay.engine.state import State, load_checkpoint, save_checkpoint
from fedassay.engine.together import join, split
from fedassay.engine.world import World
from fedassay.files import write_text
from fedassay.privacy.secret import run_secret
from fedassay.progress import Progress
from fedassay.randomness import Streams
from fedassay.record import Record, save_record
from fedassay.runs import classical
from fedassay.runs.assemble import assemble
from fedassay.runs.card import model_card
from fedassay.runs.cohort import Cohort
from fedassay.runs.control import unattacked
from fedassay.runs.machine import Machine
from fedassay.runs.outcome import Columns, final_model, fooled, record_of, save_weights
from fedassay.runs.personal import personalise
from fedassay.runs.store import Entry

if TYPE_CHECKING:
    from fedassay.runs.noise_plan import NoisePlan
    from fedassay.runs.private import PrivateRun

CHECKPOINT_SECONDS = 60
CHECKPOINT_SHARE = 0.04
"""Checkpoints that are slow to save come more seldom, so as to take no more of a job's time."""

Controls = dict[tuple[str, str], tuple[str, State]]
"""The identity and the final state of each control so far. A job's attacks share them."""

log = logging.getLogger(__name__)


class Resumable(Protocol):
    """Work that goes in rounds, and can go on from a checkpoint, as a `Federation` does."""

    @property
    def world(self) -> World: ...

    @property
    def rounds(self) -> int: ...

    def whole(self, state: State) -> State: ...

    def run(self, state: State | None, after_round: Callable[[State], None]) -> State: ...


def train(
    members: Sequence[tuple[Cohort, Entry]],
    checkpoint: Path,
    name: str,
    machine: Machine,
    controls: Controls | None = None,
) -> None:
    """Train these phases together, and fill their entries. Every rank calls; rank 0 writes."""
    if members[0][0].phase.classifier:
        return _fit(*members[0], machine)
    salt = machine.world.agree(_salt(members[0][0], checkpoint) if machine.world.rank == 0 else "")
    runs, privates = zip(*(prepare(c, e.identity + salt, machine) for c, e in members), strict=True)
    started, machine = time.monotonic(), replace(machine, device=runs[0].records.device)
    if valuation := members[0][0].settings.valuation:
        finish = partial(run_with_checkpoints, checkpoint=checkpoint, name=name)
        record = load(valuation.method.play)(members[0][0], runs[0], finish)
        return _save(record, members[0][1], machine, started)
    state = run_with_checkpoints(join(runs) if runs[1:] else runs[0], checkpoint, name)
    hardware = machine.describe((time.monotonic() - started) / len(runs))
    states = split(state, runs) if runs[1:] else [state]
    for (cohort, entry), run, own, private in zip(members, runs, states, privates, strict=True):
        if cohort.phase.kind == "personalised":
            run, own = personalise(run, own, cohort.settings.training.personal_epochs)
            private = None
        is_calibrated = private and cohort.phase.kind != "shadow"
        calibration = private.calibrate(run, own) if is_calibrated else None
        aim, tested = run.evaluator_at(own).attack, {}
        if aim.target is not None and cohort.settings.attack and cohort.settings.attack.control:
            known = {} if controls is None else controls
            control = _control(cohort, entry.identity + salt, checkpoint, name, machine, known)
            tested["fooled_unattacked"] = fooled(cohort, *control, aim)
        if machine.world.rank == 0:
            if cohort.phase.kind == "federated":
                encoded = private.dataset if private else cohort.with_integers().dataset
                module = final_model(run, own)
                card = model_card(cohort, encoded, calibration, entry.identity, module, run.records)
                save_weights(module, run.evaluator_at(own).filter, card, entry.weights)
            _finish(cohort, entry, run, own, private and private.plan, hardware, tested)


def _control(
    cohort: Cohort, identity: str, checkpoint: Path, name: str, machine: Machine, known: Controls
) -> tuple[Federation, State]:
    """The finished control of an attacked run. It is trained unless it is `known`."""
    cohort, own = unattacked(cohort), checkpoint.with_name("control.safetensors")
    key = cohort.phase.key, cohort.dataset.digest
    identity, state = known.get(key, (f"{identity} control", None))
    run, private = prepare(cohort, identity, machine)
    run = replace(run, evaluated=[], may_diverge=True)
    if state is None:
        if machine.world.rank == 0 and not checkpoint.exists():
            own.unlink(missing_ok=True)
        state = run_with_checkpoints(run, own, f"{name}, unattacked")
        known[key] = identity, (state := replace(state, optimiser={}, clients={}))
        if machine.world.rank == 0:
            own.unlink(missing_ok=True)
    if private:
        private.calibrate(run, state)
    return run, state


def _salt(cohort: Cohort, checkpoint: Path) -> str:
    """A user's code can read what no digest sees, and the same noise on two different computations
    can be subtracted. So its noise is new whenever it trains from round 0."""
    if not (cohort.settings.is_secret and cohort.phase.plugins):
        return ""
    file = checkpoint.with_name("salt")
    if not (checkpoint.exists() and file.exists()):
        checkpoint.unlink(missing_ok=True)
        write_text(file, secrets.token_hex())
    return file.read_text()


def _fit(cohort: Cohort, entry: Entry, machine: Machine) -> None:
    started = time.monotonic()
    _save(classical.fit(cohort) if machine.world.rank == 0 else {}, entry, machine, started)


def _save(record: Record, entry: Entry, machine: Machine, started: float) -> None:
    record["machine"] = machine.describe(time.monotonic() - started)
    if machine.world.rank == 0:
        record["run"]["identity"] = np.array(entry.identity)
        save_record(record, entry.record)


def prepare(
    cohort: Cohort, identity: str, machine: Machine
) -> tuple[Federation, "PrivateRun | None"]:
    privacy, cohort = cohort.settings.privacy, cohort.with_integers()
    if not privacy:
        return assemble(cohort, None, machine), None
    # The accountants take over a second to import.
    from fedassay.runs.noise_plan import NoisePlan
    from fedassay.runs.private import PrivateRun

    world = machine.world
    secret = run_secret(identity) if world.rank == 0 and cohort.settings.is_secret else b""
    private = PrivateRun(
        NoisePlan(cohort, privacy), Streams(cohort.phase.seed, world.agree(secret))
    )
    federation = assemble(replace(cohort, dataset=private.dataset), private.noise, machine)
    if privacy.level == "record":
        check_sensitivity(federation.local, federation.flat)
    return federation, private


def run_with_checkpoints(federation: Resumable, checkpoint: Path, name: str) -> State:
    world = federation.world
    state = world.agree(load_checkpoint(checkpoint) if world.rank == 0 else None)
    if state:
        log.info("%s: resuming after round %d", name, state.round)
    progress = Progress(name, federation.rounds, "round", state.round if state else 0)
    fixed = os.environ.get("FEDASSAY_CHECKPOINT_SECONDS")
    due = time.monotonic() + float(fixed or CHECKPOINT_SECONDS)

    def after_round(state: State) -> None:
        nonlocal due
        if world.agree((started := time.monotonic()) >= due):
            whole = federation.whole(state)
            if world.rank == 0:
                save_checkpoint(whole, checkpoint)
            now = time.monotonic()
            due = now + float(fixed or max(CHECKPOINT_SECONDS, (now - started) / CHECKPOINT_SHARE))
        progress.update(state.round)

    return federation.run(state, after_round)


def _finish(
    cohort: Cohort,
    entry: Entry,
    federation: Federation,
    state: State,
    plan: "NoisePlan | None",
    machine: Columns,
    tested: Columns,
) -> None:
    """The record is written last, and marks the entry as finished. `tested` has further columns
    for its test records."""
    record = record_of(cohort, federation, state) | {"machine": machine}
    for group in record.keys() & {"predictions", "by_any_model"}:
        record[group] |= tested
    if plan and cohort.phase.kind != "shadow":
        is_record_level = plan.privacy.level == "record"
        steps = state.activity["steps"] if is_record_level else state.decisions["present"].sum(0)
        # Sampling by a trusted server is in the accounts, so every round counts for every client.
        record["clients"] |= plan.client_columns(
            plan.planned_steps if plan.expected_cohort else steps.numpy()
        )
        record["run"] |= plan.run_columns()
        if plan.privacy.audit and not np.isnan(record["clients"]["epsilon"]).all():
            record["run"] |= _audit(federation, state, record["clients"], plan.privacy.audit)
    record["run"]["identity"] = np.array(entry.identity)
    save_record(record, entry.record)


def _audit(run: Federation, state: State, clients: Columns, trials: int) -> Columns:
    from fedassay.privacy.audit import audit, enough_trials

    client = int(np.nanargmax(clients["epsilon"]))
    rounds = int(state.decisions["present"][:, client].sum())
    row = {name: own[client] for name, own in clients.items()}
    found = audit(run, client, rounds, row, max(trials, enough_trials(row)))
    return {f"audit_{name}": np.array(value) for name, value in found.items()}
