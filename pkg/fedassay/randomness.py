"""Every random draw derives from (seed, purpose, client, round), never from order or state."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence


class _HashedSeed(ISeedSequence):
    """Seeds a generator from one hash, several times faster than NumPy's SeedSequence."""

    def __init__(self, label: bytes, secret: bytes) -> None:
        self._digest = hashlib.blake2b(label, key=secret).digest()

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return np.frombuffer(self._digest, dtype, n_words)


@dataclass(frozen=True)
class Streams:
    """Independent generators. With a `secret`, nobody who lacks it can repeat their draws."""

    seed: int
    secret: bytes = b""

    def bits(self, purpose: str, client: int = -1, round: int = 0) -> np.random.BitGenerator:
        label = f"{self.seed}/{purpose}/{client}/{round}".encode()
        return np.random.SFC64(_HashedSeed(label, self.secret))  # type: ignore[arg-type]

    def generator(self, purpose: str, client: int = -1, round: int = 0) -> np.random.Generator:
        return np.random.Generator(self.bits(purpose, client, round))

    def integer(self, purpose: str, client: int = -1, round: int = 0) -> int:
        """A seed for a library that has a generator of its own."""
        return int(self.generator(purpose, client, round).integers(2**63))

    def words(
        self, purpose: str, clients: np.ndarray, rounds: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """The first 64-bit words of many streams, end to end, to be transformed all at once."""
        wanted = zip(clients.tolist(), rounds.tolist(), counts.tolist(), strict=True)
        return np.concatenate([self.bits(purpose, c, r).random_raw(n) for c, r, n in wanted])
