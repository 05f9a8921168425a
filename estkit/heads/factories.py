"""The heads under their names in `tf.contrib.estimator`, with that module's argument order."""

from __future__ import annotations

from estkit.base import FeatureColumn
from estkit.heads import losses
from estkit.heads.binary import BinaryClassHead
from estkit.heads.multi_class import MultiClassHead
from estkit.heads.multi_label import MultiLabelHead
from estkit.heads.multi_task import MultiHead
from estkit.heads.regression import (
    InverseLink,
    LogisticRegressionHead,
    PoissonRegressionHead,
    RegressionHead,
)

binary_classification_head = BinaryClassHead
logistic_regression_head = LogisticRegressionHead
multi_class_head = MultiClassHead
multi_head = MultiHead
multi_label_head = MultiLabelHead


def regression_head(
    weight_column: str | FeatureColumn | None = None,
    label_dimension: int = 1,
    loss_reduction: str = losses.DEFAULT_REDUCTION,
    loss_fn: losses.LossFn | None = None,
    inverse_link_fn: InverseLink | None = None,
    name: str | None = None,
) -> RegressionHead:
    """A `RegressionHead`, with `weight_column` first."""
    return RegressionHead(
        label_dimension, weight_column, loss_reduction, loss_fn, inverse_link_fn, name
    )


def poisson_regression_head(
    weight_column: str | FeatureColumn | None = None,
    label_dimension: int = 1,
    loss_reduction: str = losses.DEFAULT_REDUCTION,
    compute_full_loss: bool = True,
    name: str | None = None,
) -> PoissonRegressionHead:
    """A `PoissonRegressionHead`, with `weight_column` first."""
    return PoissonRegressionHead(
        label_dimension, weight_column, loss_reduction, compute_full_loss, name
    )
