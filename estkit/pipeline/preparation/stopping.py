"""How often a run is scored, and when it ends."""

from __future__ import annotations

import dataclasses
import math
from typing import final

from estkit.pipeline.settings import Settings

_FEWEST_STEPS_BETWEEN, _MOST_STEPS_BETWEEN = 25, 2000
_PATIENCE_EVALUATIONS, _PATIENCE_STEPS = 5, 500


@final
@dataclasses.dataclass(frozen=True)
class Stopping:
    checkpoint_steps: int
    patience: int
    max_steps: int

    @classmethod
    def of(cls, settings: Settings, steps_per_epoch: float, usual_limit: int) -> Stopping:
        """What the settings say, with defaults for the rest."""
        epoch = min(max(math.ceil(steps_per_epoch), _FEWEST_STEPS_BETWEEN), _MOST_STEPS_BETWEEN)
        interval = settings.save_checkpoints_steps or epoch
        patience = settings.patience
        if patience is None:
            patience = max(_PATIENCE_EVALUATIONS, math.ceil(_PATIENCE_STEPS / interval))
        limits = settings.max_steps, math.ceil((settings.epochs or 0) * steps_per_epoch)
        return cls(interval, patience, min(filter(None, limits), default=usual_limit))
