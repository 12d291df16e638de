"""The parts that the decoder and the vision encoder are made of: projections, norms and MLPs."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from credax.lm.local.model.config import ACTIVATIONS, Config

Fetch = Callable[[str, tuple[int, ...], int | None], Array]
"""Gives the tensor of a checkpoint name, from its shape and the axis on which it may be sharded."""

Hidden = Float[Array, "rows tokens width"]

# Up to this many rows, reading a matrix takes a CPU longer than multiplying by it.
_FEW_ROWS = 64
# Larger groups of tokens copy an expert's matrices less often, and smaller ones pad less.
_LARGEST_GROUP = 256
# More groups at once fill an accelerator, but each holds a copy of its expert.
_GROUPS_AT_ONCE = 16


def contract(subscripts: str, a: Array, b: Array) -> Array:
    """An einsum that is summed in float32."""
    # Left alone, accelerators multiply float32 with fewer bits than were asked for.
    precision = "highest" if a.dtype == jnp.float32 else None
    return jnp.einsum(subscripts, a, b, precision=precision, preferred_element_type=jnp.float32)


def project(
    x: Float[Array, "... inputs"], weight: Float[Array, "outputs inputs"]
) -> Float[Array, "... outputs"]:
    """A product in the weight's dtype, summed in float32."""
    rows = x.reshape(-1, x.shape[-1]).astype(weight.dtype)
    if len(rows) > _FEW_ROWS:
        y = contract("ri,oi->ro", rows, weight)
    else:
        # XLA's CPU kernel repacks its right operand, and without the barrier would swap them back.
        y = jax.lax.optimization_barrier(contract("oi,ri->or", weight, rows)).T
    return y.reshape(*x.shape[:-1], -1)


def soft_cap(logits: Array, cap: float | None) -> Array:
    return logits if cap is None else cap * jnp.tanh(logits / cap)


class Linear(nnx.Module):
    """A projection with its matrix as checkpoints store it: outputs by inputs."""

    def __init__(
        self, fetch: Fetch, name: str, shape: tuple[int, int], split: int | None, bias: bool = False
    ):
        self.weight = nnx.Param(fetch(f"{name}.weight", shape, split))
        self.bias = nnx.Param(fetch(f"{name}.bias", shape[:1], None)) if bias else None

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        y = project(x, self.weight[...])
        return y if self.bias is None else y + self.bias[...]


class Norm(nnx.Module):
    """Root-mean-square normalisation, with a gain of the stored weight plus `offset`."""

    def __init__(self, config: Config, fetch: Fetch, name: str, size: int):
        self.weight = nnx.Param(fetch(f"{name}.weight", (size,), None))
        self.eps, self.offset = config.norm_eps, config.family.norm_offset

    def __call__(self, x: Float[Array, "... size"]) -> Float[Array, "... size"]:
        gain = self.weight[...].astype(jnp.float32) + self.offset
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + self.eps) * gain


class Mlp(nnx.Module):
    def __init__(self, config: Config, fetch: Fetch, name: str):
        inner, width, bias = config.mlp_width, config.width, config.mlp_bias
        self.activation = config.activation
        self.gate = Linear(fetch, f"{name}.gate_proj", (inner, width), 0, bias)
        self.up = Linear(fetch, f"{name}.up_proj", (inner, width), 0, bias)
        self.down = Linear(fetch, f"{name}.down_proj", (width, inner), 1, bias)

    def __call__(self, x: Hidden) -> Hidden:
        return self.down(ACTIVATIONS[self.activation](self.gate(x)) * self.up(x))


class Experts(nnx.Module):
    """Gated MLPs, of which a router picks a few for each token. No token is ever dropped."""

    def __init__(self, config: Config, fetch: Fetch, name: str):
        def stacked(matrix: str, shape: tuple[int, int], split: int) -> nnx.Param:
            names = [f"{name}.experts.{e}.{matrix}.weight" for e in range(config.experts)]
            return nnx.Param(jnp.stack([fetch(each, shape, split) for each in names]))

        self.count, self.chosen = config.experts, config.chosen_experts
        self.shares_sum_to_one, self.activation = config.shares_sum_to_one, config.activation
        self.router = Linear(fetch, f"{name}.gate", (config.experts, config.width), None)
        self.gate = stacked("gate_proj", (config.expert_width, config.width), 0)
        self.up = stacked("up_proj", (config.expert_width, config.width), 0)
        self.down = stacked("down_proj", (config.width, config.expert_width), 1)

    def __call__(self, x: Hidden) -> Hidden:
        rows, tokens, _ = x.shape
        shares, chosen = jax.lax.top_k(jax.nn.softmax(self.router(x)), self.chosen)
        if self.shares_sum_to_one:
            shares /= shares.sum(-1, keepdims=True)
        x = x.astype(self.gate.dtype)
        # A full batch of decoding lanes needs nearly every matrix, and reading them is the cost.
        if tokens == 1 and 2 * rows * self.chosen >= self.count:
            matrices = self.gate[...], self.up[...], self.down[...]
            of_all = jax.vmap(partial(self._expert, x[:, 0]), out_axes=1)(*matrices)
            outputs = jnp.take_along_axis(of_all[:, None], chosen[..., None], axis=2)
        else:
            outputs = jax.vmap(self._through_chosen)(x, chosen)
        return (shares[..., None] * outputs).sum(-2)

    def _expert(self, x: Array, gate: Array, up: Array, down: Array) -> Array:
        """Tokens through the MLP that has these matrices."""
        gates = ACTIVATIONS[self.activation](contract("tw,iw->ti", x, gate))
        inner = (gates * contract("tw,iw->ti", x, up)).astype(x.dtype)
        return contract("ti,wi->tw", inner, down)

    def _through_chosen(
        self, x: Float[Array, "tokens width"], chosen: Int[Array, "tokens chosen"]
    ) -> Float[Array, "tokens chosen width"]:
        """Sorts the visits of tokens to experts into groups of one size, each for one expert."""
        count, visits = self.count, chosen.size
        size = min(max(visits // count, 1), _LARGEST_GROUP)
        groups = min(visits // size + count, visits)

        expert_of_visit = chosen.ravel()
        seen_so_far = jax.nn.one_hot(expert_of_visit, count, dtype=jnp.int32).cumsum(0)
        groups_of_expert = -(-seen_so_far[-1] // size)
        ends = groups_of_expert.cumsum()
        first_seat = (ends - groups_of_expert)[expert_of_visit] * size
        seats = first_seat + seen_so_far[jnp.arange(visits), expert_of_visit] - 1
        token_of_visit = jnp.arange(visits, dtype=jnp.int32) // chosen.shape[1]
        token_in_seat = jnp.zeros(groups * size, jnp.int32).at[seats].set(token_of_visit)
        expert_of_group = (jnp.arange(groups)[:, None] >= ends[:-1]).sum(-1)

        def through_expert(group: tuple[Array, Array]) -> Float[Array, "size width"]:
            expert, tokens = group
            matrices = (stacked[...][expert] for stacked in (self.gate, self.up, self.down))
            return self._expert(x[tokens], *matrices)

        work = expert_of_group, token_in_seat.reshape(groups, size)
        outputs = jax.lax.map(through_expert, work, batch_size=min(groups, _GROUPS_AT_ONCE))
        return outputs.reshape(groups * size, -1)[seats].reshape(*chosen.shape, -1)
