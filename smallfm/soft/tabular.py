"""Backups, messages and marginals of a finite MDP, where p(optimal | s, a) = exp(r/α).

    backup        Q from V                    V from Q
    hard          r + γ E[V′]                 max
    optimistic    r + α log E[exp(V′/α)]      α log mean exp(Q/α)
    variational   r + γ E[V′]                 α log mean exp(Q/α)

The action prior is uniform, and V = 0 after the last step and in terminal states.
Levine, 2018: https://arxiv.org/abs/1805.00909
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from smallfm.core.errors import SmallFMError, format_value, get_first_line
from smallfm.core.validation import MAX_SEED, validate_choice, validate_float, validate_int

Array = NDArray[np.float64]

BACKUPS = ("variational", "optimistic", "hard")
MAX_ENTRIES = 100_000_000
MAX_HORIZON = 1_000_000
TIE_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Plan:
    """A solved MDP: `q` (T, S, A), `v` (T, S) and `policy` (T, S, A) = softmax(Q/α)."""

    q: Array
    v: Array
    policy: Array
    alpha: float
    backup: str
    transitions: Array
    rewards: Array
    start: Array

    @property
    def log_backward(self) -> Array:
        """V/α, (T, S). Under the optimistic backup it is log p(optimal from t on | s_t)."""
        return self.v / self.alpha

    @cached_property
    def log_forward(self) -> Array:
        """log p(s_t | optimal before t), (T, S)."""
        messages: list[Any] = [_compute_log(self.start)]
        log_transitions = _compute_log(self.transitions)
        for _ in range(len(self.v) - 1):
            log_weights = messages[-1][:, None] + self.rewards / self.alpha
            message = np.logaddexp.reduce(log_weights[..., None] + log_transitions, axis=(0, 1))
            message -= message.max()
            messages.append(message - np.logaddexp.reduce(message))
        return np.array(messages)

    @cached_property
    def marginals(self) -> Array:
        """The distribution of s_t under the plan, (T, S).

        Under the optimistic backup it is the posterior, ∝ forward message × backward message, in
        which the dynamics are also tilted towards reward. The other backups keep the dynamics.
        """
        marginals = [self._apply_optimism(self.start, 0)]
        for t, policy in enumerate(self.policy[:-1]):
            transitions = self._apply_optimism(self.transitions, t + 1)
            marginals.append(np.tensordot(marginals[-1][:, None] * policy, transitions))
        return np.array(marginals)

    def sample(self, count: int, seed: int = 0) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Sample states (count, T + 1) and actions (count, T), distributed as `marginals`."""
        count = validate_int("count", count, 1, MAX_ENTRIES // max(*self.q.shape))
        generator = np.random.default_rng(validate_int("seed", seed, 0, MAX_SEED))

        def sample_categorical(probabilities: Array) -> NDArray[np.intp]:
            cumulative = probabilities.cumsum(axis=-1)
            return (cumulative <= generator.random((count, 1)) * cumulative[..., -1:]).sum(axis=-1)

        states, actions = [sample_categorical(self._apply_optimism(self.start, 0))], []
        for t, policy in enumerate(self.policy):
            actions.append(sample_categorical(policy[states[-1]]))
            transitions = self.transitions[states[-1], actions[-1]]
            states.append(sample_categorical(self._apply_optimism(transitions, t + 1)))
        return np.stack(states, axis=1), np.stack(actions, axis=1)

    def _apply_optimism(self, probabilities: Array, t: int) -> Array:
        """Under the optimistic backup, tilt distributions of s_t by the backward message."""
        if self.backup != "optimistic" or t == len(self.v):
            return probabilities
        _, shifted_values = _subtract_maximum(self.v[t], probabilities)
        weights = probabilities * np.exp(shifted_values / self.alpha)
        return weights / weights.sum(axis=-1, keepdims=True)


def solve(
    transitions: ArrayLike,
    rewards: ArrayLike,
    horizon: int,
    alpha: float = 1.0,
    backup: str = "variational",
    discount: float = 1.0,
    start: ArrayLike | None = None,
    terminal: ArrayLike | None = None,
) -> Plan:
    """Solve the MDP with `transitions` (S, A, S) and `rewards` (S, A) by backward induction.

    `start` (S,) is uniform by default. `terminal` is a mask (S,) or a list of states, which become
    absorbing with zero reward.
    """
    p, r, initial = _validate_mdp(transitions, rewards, start, terminal)
    horizon = validate_int("horizon", horizon, 1, min(MAX_HORIZON, MAX_ENTRIES // r.size))
    alpha = validate_float("alpha", alpha, 1e-12, 1e12)
    discount = validate_float("discount", discount, 0, 1)
    if validate_choice("backup", backup, BACKUPS) == "optimistic" and discount != 1:
        raise SmallFMError(
            f"discount must be 1, not {discount:g}: the optimistic backup is exact inference, which"
            " has no discount."
        )
    q, v = np.empty((horizon, *r.shape)), np.zeros((horizon + 1, len(r)))
    prior = np.full(r.shape[1], 1 / r.shape[1])
    for t in reversed(range(horizon)):
        if backup == "optimistic":
            q[t] = r + compute_soft_mean(v[t + 1], p, alpha)
        else:
            q[t] = r + discount * (p @ v[t + 1])
        v[t] = q[t].max(axis=1) if backup == "hard" else compute_soft_mean(q[t], prior, alpha)
    advantage = q - q.max(axis=2, keepdims=True)
    if backup == "hard":
        weights = (advantage >= -TIE_TOLERANCE * abs(v[:-1, :, None])).astype(np.float64)
    else:
        weights = np.exp(advantage / alpha)
    policy = weights / weights.sum(axis=2, keepdims=True)
    return Plan(q, v[:-1], policy, alpha, backup, p, r, initial)


def compute_soft_mean(values: Array, probabilities: Array, alpha: float) -> Array:
    """α log E[exp(values/α)] over the last axis: the maximum as α → 0, and the mean as α → ∞."""
    maximum, shifted_values = _subtract_maximum(values, probabilities)
    # At large α the expectation is close to 1, and only expm1 and log1p avoid cancellation.
    mean_expm1 = (probabilities * np.expm1(shifted_values / alpha)).sum(axis=-1)
    log_mean = np.log((probabilities * np.exp(shifted_values / alpha)).sum(axis=-1))
    log_mean = np.where(mean_expm1 > -0.5, np.log1p(mean_expm1.clip(min=-0.5)), log_mean)
    return maximum + alpha * log_mean


def _subtract_maximum(values: Array, probabilities: Array) -> tuple[Array, Array]:
    """Return the maximum over each distribution's support, and `values` minus that maximum."""
    supported_values = np.where(probabilities > 0, values, -np.inf)
    maximum = supported_values.max(axis=-1)
    return maximum, supported_values - maximum[..., None]


def _compute_log(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def _validate_mdp(
    transitions: Any, rewards: Any, start: Any, terminal: Any
) -> tuple[Array, Array, Array]:
    """Return the transitions, rewards and initial distribution, with `terminal` applied."""
    p, r = _to_finite_array("transitions", transitions), _to_finite_array("rewards", rewards)
    if r.ndim != 2 or not r.size or p.shape != (*r.shape, len(r)):
        raise SmallFMError(
            f"transitions must be (S, A, S) and rewards (S, A), not {p.shape} and {r.shape}."
        )
    initial = np.full(len(r), 1 / len(r)) if start is None else _to_finite_array("start", start)
    if initial.shape != (len(r),):
        raise SmallFMError(
            f"start must have one probability per state, shape ({len(r)},), not {initial.shape}."
        )
    if terminal is not None and np.size(terminal):
        try:
            terminal_states = np.arange(len(r))[np.ravel(terminal)]
        except IndexError as error:
            raise SmallFMError(
                f"terminal must be a mask or a list of the {len(r)} states, not"
                f" {format_value(terminal)}."
            ) from error
        if len(set(terminal_states)) < len(terminal_states):
            raise SmallFMError(
                f"terminal={format_value(terminal)} lists a state twice. A mask must hold True and"
                " False."
            )
        p[terminal_states], r[terminal_states] = 0, 0
        p[terminal_states, :, terminal_states] = 1
    return _validate_probabilities("transitions", p), r, _validate_probabilities("start", initial)


def _to_finite_array(name: str, values: Any) -> Array:
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise SmallFMError(
            f"{name} must be an array of numbers: {get_first_line(error)}"
        ) from error
    if not np.isfinite(array).all():
        raise SmallFMError(f"{name} must be finite, and has NaN or infinity.")
    return array


def _validate_probabilities(name: str, probabilities: Array) -> Array:
    """Check the distributions along the last axis, and renormalize them to remove rounding."""
    totals = probabilities.sum(axis=-1, keepdims=True)
    if (is_invalid := (probabilities < 0) | (abs(totals - 1) > 1e-6)).any():
        index = tuple(np.argwhere(is_invalid)[0][:-1].tolist())
        row = probabilities[index]
        raise SmallFMError(
            f"{name}{list(index) or ''} must be probabilities, none negative and summing to 1. The"
            f" minimum is {row.min():g} and the sum {row.sum():g}."
        )
    return probabilities / totals
