"""This process's part in the cluster that TF_CONFIG describes."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping

from estkit.errors import UsageError, suggestion

EVALUATOR = "evaluator-0"

_TYPES = ("chief", "master", "worker", "ps", "evaluator")
_TRAINER_TYPES = _TYPES[:3]
_EXAMPLE = '{"cluster": {"chief": ["host:2222"]}, "task": {"type": "chief", "index": 0}}'


@dataclasses.dataclass(frozen=True)
class Role:
    """A task's type and index, and the addresses of all tasks (none outside a cluster).

    >>> task = Role("worker", 0, {"chief": ["a:2222"], "worker": ["b:2222"], "ps": ["c:2222"]})
    >>> task.is_chief, task.shard, task.trainers
    (False, 1, 2)
    """

    type: str = "chief"
    index: int = 0
    cluster: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        """Such as "worker-1"."""
        return f"{self.type}-{self.index}"

    @property
    def is_chief(self) -> bool:
        """True for the task that owns the model directory: worker 0 if none is named chief."""
        return not self.cluster or self.name == self.tasks(*_TRAINER_TYPES)[0]

    @property
    def trainers(self) -> int:
        """How many tasks run training steps."""
        return len(self.tasks(*_TRAINER_TYPES)) or 1

    @property
    def shard(self) -> int:
        """This trainer's place among the trainers; the chief's is 0."""
        return self.tasks(*_TRAINER_TYPES).index(self.name) if self.cluster else 0

    def tasks(self, *types: str) -> list[str]:
        """The names of the cluster's tasks of these types."""
        return [f"{kind}-{i}" for kind in types for i in range(len(self.cluster.get(kind, ())))]


def role() -> Role:
    """Reads TF_CONFIG. Without a cluster, the process is the chief and the only trainer."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster = config.get("cluster")
        if not cluster:
            return Role()
        task = config["task"]
        return _checked(Role(task["type"], int(task["index"]), dict(cluster)))
    except UsageError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UsageError(f"Cannot read TF_CONFIG ({error!r}). It looks like {_EXAMPLE}.") from None


def _checked(found: Role) -> Role:
    cluster: Mapping[str, object] = found.cluster
    for kind in (*cluster, found.type):
        if kind not in _TYPES:
            raise UsageError(f"TF_CONFIG has the task type {kind!r}. {suggestion(kind, _TYPES)}")
    for kind, addresses in cluster.items():
        if not isinstance(addresses, list):
            raise UsageError(f'In TF_CONFIG, "{kind}" must be a list of "host:port" strings.')
    # TensorFlow lets the evaluator stand outside the cluster.
    if found.name not in (*found.tasks(found.type), EVALUATOR):
        raise UsageError(f"TF_CONFIG makes this task {found.name}, which its cluster lacks.")
    if not found.tasks(*_TRAINER_TYPES):
        raise UsageError("TF_CONFIG has neither a chief nor a worker.")
    for kinds in (("chief", "master"), ("evaluator",)):
        if len(found.tasks(*kinds)) > 1:
            raise UsageError(f"TF_CONFIG may have only one {kinds[0]}.")
    return found
