"""Which optimizers change only the rows that a sparse gradient names."""

from __future__ import annotations

import tensorflow as tf

from estkit.optimizers.adam import AdamWOptimizer, LazyAdamOptimizer
from estkit.optimizers.from_keras import ZeroStartRMSProp
from estkit.optimizers.muon import MuonOptimizer
from estkit.optimizers.routing import RoutingOptimizer
from estkit.optimizers.wrapper import PendingUpdate

train = tf.compat.v1.train

# Exact types, since a subclass may do anything.
_ROW_BY_ROW = {
    AdamWOptimizer,
    LazyAdamOptimizer,
    ZeroStartRMSProp,
    train.AdadeltaOptimizer,
    train.AdagradOptimizer,
    train.FtrlOptimizer,
    train.GradientDescentOptimizer,
    train.MomentumOptimizer,
    train.ProximalAdagradOptimizer,
    train.RMSPropOptimizer,
}


def updates_sparsely(remainder: PendingUpdate, variable: tf.Variable) -> bool:
    """Whether the rest of the update changes only the rows that the variable's gradient has."""
    optimizer = remainder.core
    for wrapper in remainder.wrappers:
        if isinstance(wrapper, RoutingOptimizer) and wrapper.diverts(variable):
            optimizer = wrapper.other
    if isinstance(optimizer, MuonOptimizer):
        return not optimizer.is_hidden(variable)
    return type(optimizer) in _ROW_BY_ROW
