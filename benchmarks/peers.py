"""The peers' side of `speed.py`, in a process that never imports fedassay.

It reads one line of JSON at a time. `[peer, file, rounds]` starts a workload's training, and each
number after that lets it go on for so many rounds, whose seconds it prints. At the end it prints
the mean accuracy.
"""

import contextlib
import json
import sys
import time
import warnings

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy


class Network(nn.Sequential):
    """pfl-research asks a model for its loss and its metrics."""

    def loss(self, inputs, labels):
        return cross_entropy(self(inputs), labels)

    def metrics(self, inputs, labels, eval=True):
        return {}


def pfl_research(model, clients, run, tick):
    """With data held as tensors, and neither evaluation nor metric reports between rounds."""
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.aggregate.weighting import WeightByDatapoints
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.callback.base import TrainingProcessCallback
    from pfl.data import FederatedDataset, get_user_sampler
    from pfl.data.dataset import Dataset
    from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
    from pfl.metrics import Metrics
    from pfl.model.pytorch import PyTorchModel

    class Clock(TrainingProcessCallback):
        def after_central_iteration(self, aggregate_metrics, model, *, central_iteration):
            tick()
            return False, Metrics()

    datasets = [Dataset(client) for client in clients]
    sampler = get_user_sampler("minimize_reuse", list(range(len(clients))))
    federated = FederatedDataset(datasets.__getitem__, sampler)
    FederatedAveraging().run(
        NNAlgorithmParams(run["rounds"], run["rounds"] + 1, run["cohort"], None),
        SimulatedBackend(federated, None, [WeightByDatapoints()]),
        PyTorchModel(model, torch.optim.SGD, torch.optim.SGD(model.parameters(), lr=1.0)),
        NNTrainHyperParams(
            local_num_epochs=1, local_learning_rate=run["lr"], local_batch_size=run["batch_size"]
        ),
        NNEvalHyperParams(local_batch_size=None),
        [Clock()],
        send_metrics_to_platform=False,
    )


def plain_loop(model, clients, run, tick, mode):
    """One model and optimiser serve all clients, and no data loader is in the way. `mode` is one of
    Opacus's, or `pytorch` for no privacy."""
    parameters, loss = list(model.parameters()), nn.CrossEntropyLoss()
    optimiser = torch.optim.SGD(parameters, lr=run["lr"])
    if mode != "pytorch":
        model, optimiser, loss = make_private(model, optimiser, loss, mode)
    for _ in range(run["rounds"]):
        start = [parameter.detach().clone() for parameter in parameters]
        mean = [torch.zeros_like(parameter) for parameter in parameters]
        cohort = torch.randperm(len(clients))[: run["cohort"]].tolist()
        total = sum(len(clients[client][1]) for client in cohort)
        for client in cohort:
            inputs, labels = clients[client]
            with torch.no_grad():
                torch._foreach_copy_(parameters, start)
            if mode == "pytorch":
                batches = torch.randperm(len(labels), device=labels.device).split(run["batch_size"])
            else:
                steps = -(-len(labels) // run["batch_size"])
                batches = torch.rand(steps, len(labels)) < 1 / steps
                optimiser.expected_batch_size = len(labels) // steps
                optimiser.noise_multiplier = run["multipliers"][client]
            for drawn in batches:
                optimiser.zero_grad(set_to_none=True)
                loss(model(inputs[drawn]), labels[drawn]).backward()
                optimiser.step()
            with torch.no_grad():
                torch._foreach_add_(mean, parameters, alpha=len(labels) / total)
        with torch.no_grad():
            torch._foreach_copy_(parameters, mean)
        tick()


def make_private(model, optimiser, loss, mode):
    from opacus.grad_sample.utils import wrap_model
    from opacus.optimizers import get_optimizer_class
    from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping

    wrapped = wrap_model(model, grad_sample_mode=mode)
    private = get_optimizer_class("flat", False, mode)(
        optimiser, noise_multiplier=1.0, max_grad_norm=1.0, expected_batch_size=1
    )
    if mode == "ghost":
        loss = DPLossFastGradientClipping(wrapped, private, loss)
    return wrapped, private, loss


class Turns:
    """Times each round, and waits whenever its turn is over."""

    def __init__(self, clock):
        self.clock, self.allowed, self.seconds = clock, 0, []

    def begin(self):
        self.allowed, self.seconds, self.started = json.loads(input()), [], self.clock()

    def end_round(self, is_last):
        self.seconds.append(self.clock() - self.started)
        self.started = self.clock()
        if len(self.seconds) == self.allowed:
            say(self.seconds)
            if not is_last:
                self.begin()


def say(value):
    print(json.dumps(value), file=sys.__stdout__, flush=True)


def clock_for(device, threads):
    """Processor time where one thread does the work, since other programs change that least."""
    return time.process_time if (device, threads) == ("cpu", 1) else time.perf_counter


def train(peer, path, rounds, device, turns):
    torch.manual_seed(0)
    workload, models = torch.load(path, weights_only=False), []
    inputs, labels = workload["inputs"].to(device), workload["labels"].to(device)
    runs = [run | {"rounds": rounds or run["rounds"]} for run in workload["runs"]]
    left = sum(run["rounds"] for run in runs)

    def tick():
        nonlocal left
        next(models[-1].parameters()).sum().item()
        left -= 1
        turns.end_round(not left)

    turns.begin()
    for run in runs:
        models.append(Network(*run["model"]).to(device))
        clients = [(inputs[rows], labels[rows]) for rows in run["shards"]]
        if peer == "pfl-research":
            pfl_research(models[-1], clients, run, tick)
        else:
            plain_loop(models[-1], clients, run, tick, peer.removeprefix("opacus-"))
    with torch.no_grad():
        pairs = zip(models, (run["test"] for run in runs), strict=True)
        correct = [model.eval()(inputs[rows]).argmax(1) == labels[rows] for model, rows in pairs]
    return np.mean([one.float().mean().item() for one in correct])


def main(threads, device):
    warnings.simplefilter("ignore")
    torch.set_num_threads(int(threads))
    torch.backends.cudnn.allow_tf32 = False
    with contextlib.redirect_stdout(sys.stderr):
        while line := sys.stdin.readline():
            say(train(*json.loads(line), device, Turns(clock_for(device, int(threads)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
