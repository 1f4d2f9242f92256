"""The peers' side of `speed.py`. It runs in the peers' environment, and never imports fedassay.

    python peers.py PEER WORKLOAD.npz THREADS ROUNDS

prints the rounds per second and the final accuracy as JSON. Round 1 warms up and is not timed.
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


def pfl_research(model, clients, workload, rounds, tick):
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
        NNAlgorithmParams(rounds, rounds + 1, len(clients), None),
        SimulatedBackend(federated, None, [WeightByDatapoints()]),
        PyTorchModel(model, torch.optim.SGD, torch.optim.SGD(model.parameters(), lr=1.0)),
        NNTrainHyperParams(
            local_num_epochs=1,
            local_learning_rate=float(workload["lr"]),
            local_batch_size=int(workload["batch_size"]),
        ),
        NNEvalHyperParams(local_batch_size=None),
        [Clock()],
        send_metrics_to_platform=False,
    )


def opacus_loop(model, clients, workload, rounds, tick, mode):
    """One wrapped model and optimiser serve all clients, and no data loader is in the way."""
    from opacus.grad_sample.utils import wrap_model
    from opacus.optimizers import DPOptimizer

    batch_size, parameters = int(workload["batch_size"]), list(model.parameters())
    wrapped = wrap_model(model, grad_sample_mode=mode)
    optimiser = DPOptimizer(
        torch.optim.SGD(parameters, lr=float(workload["lr"])),
        noise_multiplier=float(workload["noise_multiplier"]),
        max_grad_norm=1.0,
        expected_batch_size=batch_size,
    )
    for _ in range(rounds):
        start = [parameter.detach().clone() for parameter in parameters]
        mean = [torch.zeros_like(parameter) for parameter in parameters]
        for inputs, labels in clients:
            with torch.no_grad():
                torch._foreach_copy_(parameters, start)
            steps = len(labels) // batch_size
            for drawn in torch.rand(steps, len(labels)) < 1 / steps:
                optimiser.zero_grad(set_to_none=True)
                cross_entropy(wrapped(inputs[drawn]), labels[drawn]).backward()
                optimiser.step()
            with torch.no_grad():
                torch._foreach_add_(mean, parameters, alpha=1 / len(clients))
        with torch.no_grad():
            torch._foreach_copy_(parameters, mean)
        tick()


def main(peer, path, threads, rounds):
    warnings.simplefilter("ignore")
    torch.set_num_threads(int(threads))
    torch.manual_seed(0)
    workload = {name: torch.from_numpy(array) for name, array in np.load(path).items()}
    inputs, labels, hidden = workload["inputs"], workload["labels"], int(workload["hidden"])
    model = Network(nn.Linear(inputs.shape[1], hidden), nn.ReLU(), nn.Linear(hidden, 2))
    nn.utils.vector_to_parameters(workload["weights"], model.parameters())
    clients = [(inputs[rows], labels[rows]) for rows in workload["shards"]]
    times = []
    arguments = (model, clients, workload, int(rounds), lambda: times.append(time.perf_counter()))
    with contextlib.redirect_stdout(sys.stderr):
        if peer == "pfl-research":
            pfl_research(*arguments)
        else:
            opacus_loop(*arguments, mode=peer.removeprefix("opacus-"))
    test = workload["test_rows"]
    accuracy = (model.eval()(inputs[test]).argmax(1) == labels[test]).double().mean().item()
    print(json.dumps({"rate": 1 / np.median(np.diff(times)), "accuracy": accuracy}))


if __name__ == "__main__":
    main(*sys.argv[1:])
