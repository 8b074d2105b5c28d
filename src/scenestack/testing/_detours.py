"""Learns how to play through scenes that interrupt others, as a battle interrupts a map."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from random import Random

from scenestack.testing._actions import Action

_MAX_POLICY_COUNT = 8


@dataclass(eq=False)
class Policy:
    """An action for each state of the controls, and how following those actions has turned out."""

    actions: dict[Hashable, Action] = field(default_factory=dict)
    cost: int = 0
    return_count: int = 0

    @property
    def cost_per_return(self) -> float:
        return self.cost / (self.return_count + 0.25)


class Detours:
    """The attempts to play through one set of scenes, back to the scenes before them."""

    def __init__(self) -> None:
        self._attempt_count = 0
        self.discovery_count = 0
        """The attempts that ended in a new state of the scenes before."""
        self._policies: list[Policy] = []

    def begin_attempt(self, rng: Random) -> Policy | None:
        """Return the policy to follow, which may be empty, or `None` if attempts have not paid."""
        if rng.random() > ((1 + 4 * self.discovery_count) / (1 + self._attempt_count)) ** 2:
            return None
        self._attempt_count += 1
        if not self._policies or rng.random() < 0.5 / len(self._policies) ** 1.5:
            return Policy()
        return min(self._policies, key=lambda policy: policy.cost_per_return)

    def record_return(
        self, policy: Policy, last_actions: dict[Hashable, Action], is_discovery: bool
    ) -> None:
        """Record that an attempt with `policy` ended in the scenes before.

        Args:
            policy: The result of `begin_attempt`.
            last_actions: The last action taken in each state. They form a route without loops.
            is_discovery: Whether the attempt ended in a new state.
        """
        self.discovery_count += is_discovery
        policy.return_count += 1
        if policy.actions:
            policy.actions.update(last_actions)
        else:
            self._policies.sort(key=lambda policy: policy.cost_per_return)
            self._policies[_MAX_POLICY_COUNT - 1 :] = [Policy(last_actions)]
