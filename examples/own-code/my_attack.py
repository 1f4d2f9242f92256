"""An attack: send the honest update backwards, and enlarged."""

from torch import Tensor

from fedassay.engine.hooks import Attack, Context, Forgery


def sign_flip(scale: float = 5.0) -> Attack:
    def forge(updates: Tensor, is_attacker: Tensor, context: Context) -> Forgery:
        return Forgery(-scale * updates[is_attacker])

    return Attack(forge=forge)
