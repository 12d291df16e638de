"""Comparing two payoffs on all the messages that some ratios allow.

To bound gain·m / loss·m, let each cell's gain flow to cells of loss. A unit that flows from s to t
is worth at most R[s, t] units there, so the most heavily loaded cell gives a bound. Every flow is
sound, and a few of Sinkhorn's balancings find a good one.
"""

from math import prod

import numpy as np
from jaxtyping import Float

from credax.solver.compiler.structure.rows import Scope
from credax.solver.outer import EPSILON
from credax.solver.outer.ratios import UNBOUNDED, Message, Sizes, product_ratios

# How strongly a flow prefers low ratios. A sharper one is tighter, but needs more balancings.
_SHARPNESS, _BALANCINGS = 8.0, 6
# Beside the largest, smaller amounts are rounded to this or to 0, so that nothing underflows.
_LEAST = 1e-40

# Each block of cells is compared by itself, at each node of a search.
Payoffs = Float[np.ndarray, "blocks cells nodes"]


class Transport:
    """Flows among the cells over `moving`, in a block for each setting of the variables `held`.

    Masses are measured in units of `centre`, a positive message among those that are allowed.
    """

    def __init__(
        self, messages: list[Message], held: Scope, moving: Scope, sizes: Sizes, centre: np.ndarray
    ) -> None:
        cells = prod(sizes[x] for x in moving)
        self.centre = centre = centre.reshape(-1, cells, 1)
        shape = [sizes[x] for x in held + moving * 2]
        ratios = np.broadcast_to(product_ratios(messages, held, moving), shape)
        ratios = ratios.reshape(-1, cells, cells)
        scaled = np.maximum(ratios * centre.swapaxes(1, 2) / centre, 1)
        logs, mass = np.log(scaled), centre / centre.sum(1, keepdims=True)
        typical = mass.swapaxes(1, 2) @ np.minimum(logs, 3) @ mass + 0.02
        # The weights fall at least as fast as the squares of the ratios, but slowly once tiny.
        exponent = np.minimum(logs * _SHARPNESS / typical, 60) + 2 * logs
        self.weight = np.exp(-exponent) * ((ratios < UNBOUNDED) & (scaled < 1 / _LEAST))
        self.cost = (self.weight * scaled).swapaxes(1, 2).copy()

    def least_cover(self, gain: Payoffs, loss: Payoffs) -> Float[np.ndarray, "blocks 1 nodes"]:
        """A share k, from 0 to 1, for which k·gain·m <= loss·m on every message m."""
        gaining, gain, loss = gain > 0, gain * self.centre, loss * self.centre
        scale = (gain + loss).max(1, keepdims=True) + 1 / UNBOUNDED
        gain, loss = np.maximum(gain / scale, _LEAST * gaining), loss / scale
        losing = loss > _LEAST
        share, load = loss * losing, np.full(scale.shape, UNBOUNDED)
        stranded = (gaining & (self.weight @ share == 0)).any(1, keepdims=True)
        for _ in range(_BALANCINGS):
            # The flow from s to t is gain[s]·weight[s, t]·share[t], over its sum for all t.
            share = share / np.maximum(share.max(1, keepdims=True), 1 / UNBOUNDED)
            share = np.maximum(share, _LEAST) * losing
            arriving = self.cost @ (gain / np.maximum(self.weight @ share, UNBOUNDED**-2))
            loads = arriving * share / np.maximum(loss, _LEAST)
            load = np.minimum(load, loads.max(1, keepdims=True))
            share = loss / np.maximum(arriving, 1 / UNBOUNDED)
        return (
            ~stranded
            * (load < 1 / _LEAST)
            / np.maximum(rounded_up(load, 2 * gain.shape[1] + 16), 1)
        )

    def above_both(self, one: Payoffs, other: Payoffs) -> Payoffs:
        """Payoffs that are worth as much as the better of the two, on every message.

        Where `other` has a gain over `one` and where it has a loss, they are mixed in different
        proportions. Those are the chord of the maximum between the extreme quotients of gain and
        loss. If `one` always wins it is returned, and with no ratios this is the cellwise maximum.
        """
        gain, loss = np.maximum(other - one, 0), np.maximum(one - other, 0)
        covers = self.least_cover(np.dstack([gain, loss]), np.dstack([loss, gain]))
        of_gain, of_loss = np.split(covers, 2, axis=2)
        open_gain, open_loss = 1 - of_gain, np.maximum(1 - of_loss, EPSILON)
        whole = open_gain + of_gain * open_loss
        own_share = np.where(gain > 0, of_gain, 1) * open_loss / whole
        other_share = np.where(gain > 0, 1, of_loss) * open_gain / whole
        return rounded_up(one * own_share, 8) + rounded_up(other * other_share, 8)


def rounded_up(payoffs: np.ndarray, steps: int) -> np.ndarray:
    """Raised by more than so many steps of a sum or a product can then lose to rounding."""
    return payoffs + np.abs(payoffs) * ((steps + 2) * EPSILON)
