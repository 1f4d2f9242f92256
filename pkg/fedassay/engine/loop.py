"""The reference executor: any `nn.Module`, one client after another."""

import warnings
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fedassay.engine.flat import FlatModel, seeded
from fedassay.engine.noise import Noise, standard_normal
from fedassay.engine.records import Records
from fedassay.engine.work import Work
from fedassay.errors import FedassayError

PER_SAMPLE_FLOATS = 2**24
"""Per-sample gradients are formed in chunks of about this size."""


class LoopExecutor:
    def __init__(self, model: nn.Module, records: Records) -> None:
        self.model = FlatModel(model)
        self.model.module.train()
        self.records = records
        self.gradient = torch.zeros_like(self.model.weights)
        for name, view in self.model.split(self.gradient).items():
            self.model.parameters[name].grad = view
        self.batch_norms = [
            layer
            for layer in self.model.module.modules()
            if isinstance(layer, nn.modules.batchnorm._BatchNorm)
        ]

    def train(self, work: Work) -> None:
        for row, client in enumerate(work.clients.tolist()):
            self.model.load(work.weights, work.buffers, row)
            with seeded(work.streams.integer("dropout", client, work.round)):
                self._train_client(work, row, client)
            self.model.save(work.weights, work.buffers, row)

    def _train_client(self, work: Work, row: int, client: int) -> None:
        own = slice(row, row + 1)
        state = work.optimiser_rows(own)
        augment_with = work.streams.generator("augment", client, work.round)
        if work.noise:
            generators = work.noise.generators(work.clients[own], work.round)
            deviation = work.noise.deviations(work.clients[own])
        first, bounds = work.batches.first[row], work.batches.bounds
        for batch in range(first, first + work.batches.steps[row]):
            drawn = slice(bounds[batch], bounds[batch + 1])
            inputs, labels = self.records.fetch(work.rows[drawn], augment_with), work.labels[drawn]
            if work.noise:
                noise = standard_normal(generators, len(self.gradient)) * deviation
                total = self.clipped_sum(inputs, labels, work.noise) + noise
                gradient = total / work.expected_batch[own]
            else:
                gradient = self._mean_gradient(inputs, labels)[None]
            work.optimiser.step(self.model.weights[None], gradient, state, work.lr)

    def _mean_gradient(self, inputs: Tensor, labels: Tensor) -> Tensor:
        for layer in self.batch_norms:
            # A lone record has no batch statistics, so it meets the running ones.
            layer.training = len(labels) > 1
        self.gradient.zero_()
        cross_entropy(self.model.module(inputs), labels).backward()
        return self.gradient

    def clipped_sum(self, inputs: Tensor, labels: Tensor, noise: Noise) -> Tensor:
        """Σ_records g · min(1, clip / ‖g‖), from Opacus's per-sample gradients g."""
        total = torch.zeros_like(self.gradient)
        sums = self.model.split(total)
        chunk = max(1, PER_SAMPLE_FLOATS // len(total))
        for start in range(0, len(labels), chunk):
            part = slice(start, start + chunk)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Full backward hook is firing")
                logits = self._per_sample_module(inputs[part])
                cross_entropy(logits, labels[part], reduction="sum").backward()
            gradients = self._take_per_sample_gradients()
            norms = torch.stack([g.norm(dim=1) for g in gradients.values()]).norm(dim=0)
            factors = noise.clip_factors(norms)
            for name, per_sample in gradients.items():
                sums[name].view(-1).addmv_(per_sample.T, factors)
        return total

    def _take_per_sample_gradients(self) -> dict[str, Tensor]:
        gradients = {}
        for name, parameter in self.model.parameters.items():
            per_sample = vars(parameter).get("grad_sample")
            vars(parameter)["grad_sample"] = parameter.grad = None
            if per_sample is not None:
                gradients[name] = per_sample.detach().reshape(len(per_sample), -1)
        return gradients

    @cached_property
    def _per_sample_module(self) -> nn.Module:
        from opacus import GradSampleModule
        from opacus.validators import ModuleValidator

        module = self.model.module
        for name, layer in reversed(list(module.named_modules())):
            # Opacus's backward hooks cannot see through in-place activations.
            if getattr(layer, "inplace", False):
                layer.inplace = False
            if problems := ModuleValidator.validate(layer):
                raise FedassayError(
                    f"model: layer '{name}' ({type(layer).__name__}) cannot train with "
                    f"record-level privacy. Replace it. Opacus says: {problems[0]}"
                )
        return GradSampleModule(module, loss_reduction="sum")
