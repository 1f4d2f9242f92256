"""The peers' side of `speed.py`. It runs in the peers' environment, and never imports fedassay.

    python peers.py PEER WORKLOAD.pt THREADS DEVICE

prints the seconds that each round of each run took, and the mean final accuracy, as JSON.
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
                batches = torch.randperm(len(labels)).split(run["batch_size"])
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


def train(peer, run, inputs, labels, device):
    model, times = Network(*run["model"]).to(device), []

    def tick():
        next(model.parameters()).sum().item()
        times.append(time.perf_counter())

    clients = [(inputs[rows], labels[rows]) for rows in run["shards"]]
    tick()
    if peer == "pfl-research":
        pfl_research(model, clients, run, tick)
    else:
        plain_loop(model, clients, run, tick, peer.removeprefix("opacus-"))
    with torch.no_grad():
        correct = model.eval()(inputs[run["test"]]).argmax(1) == labels[run["test"]]
    return np.diff(times).tolist(), correct.float().mean().item()


def main(peer, path, threads, device):
    warnings.simplefilter("ignore")
    torch.set_num_threads(int(threads))
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    workload = torch.load(path, weights_only=False)
    inputs, labels = workload["inputs"].to(device), workload["labels"].to(device)
    with contextlib.redirect_stdout(sys.stderr):
        results = [train(peer, run, inputs, labels, device) for run in workload["runs"]]
    seconds, accuracies = zip(*results, strict=True)
    print(json.dumps({"seconds": seconds, "accuracy": np.mean(accuracies)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
