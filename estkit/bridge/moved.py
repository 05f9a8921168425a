"""The private modules and names of TensorFlow 1.15 that still exist, somewhere else."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from types import ModuleType

import wrapt
from tensorflow.python.util.lazy_loader import LazyLoader

from estkit.bridge import importers, keras2

_ROOT = "tensorflow.python"

# From the old module to the new one.
_MODULES = {
    "distribute.all_reduce": "distribute.v1.all_reduce",
    "distribute.distribution_strategy_context": "distribute.distribute_lib",
    "training.distribute": "distribute.distribute_lib",
    "training.distribution_strategy_context": "distribute.distribute_lib",
    "training.saving.functional_saver": "checkpoint.functional_saver",
    "training.tracking": "trackable",
    "training.training_ops": "ops.gen_training_ops",
    # Python looks for the parts of `training.tracking` under its new name.
    "trackable.graph_view": "checkpoint.graph_view",
    "trackable.tracking": "trackable.autotrackable",
    "trackable.util": "checkpoint.checkpoint",
    **{
        f"tpu.{name}": f"estimator.tpu.{name}"
        for name in ("error_handling", "tpu_config", "tpu_context", "tpu_estimator", "util")
    },
}

# For each module, where the names that it lost are now.
_NAMES = {
    "data.ops.dataset_ops": {"data.ops.options": "Options"},
    "feature_column.feature_column_v2": {"feature_column.feature_column_v2_types": "FeatureColumn"},
    "framework.graph_util": {"framework.convert_to_constants": "convert_variables_to_constants"},
    "framework.graph_util_impl": {
        "framework.convert_to_constants": "convert_variables_to_constants"
    },
    "framework.ops": {
        "framework.indexed_slices": "IndexedSlices IndexedSlicesValue "
        "convert_to_tensor_or_indexed_slices convert_n_to_tensor_or_indexed_slices",
        "framework.tensor": "Tensor disable_tensor_equality enable_tensor_equality",
        "framework.tensor_conversion": "convert_to_tensor_v2",
        "framework.tensor_conversion_registry": "register_tensor_conversion_function",
    },
    "ops.array_ops": {"ops.array_ops_stack": "stack unstack"},
    "ops.control_flow_ops": {
        "ops.cond": "cond",
        "ops.control_flow_assert": "Assert",
        "ops.control_flow_case": "case",
        "ops.control_flow_switch_case": "switch_case",
        "ops.while_loop": "while_loop",
    },
    "ops.variable_scope": {"ops.variable_v1": "variable=VariableV1"},
    "ops.variables": {
        "ops.ref_variable": "RefVariable",
        "ops.variable_v1": "VariableV1 is_variable_initialized",
    },
    "pywrap_tensorflow": {"training.py_checkpoint_reader": "NewCheckpointReader"},
    "trackable.autotrackable": {
        "trackable.asset": "TrackableAsset=Asset",
        "trackable.resource": "CapturableResource TrackableResource",
    },
    "training.checkpoint_management": {
        "checkpoint.checkpoint_management": "CheckpointManager checkpoint_exists "
        "get_checkpoint_state latest_checkpoint remove_checkpoint update_checkpoint_state"
    },
    "util.nest": {"util.nest": "is_sequence=is_nested"},
}


def restore() -> None:
    """Adds what is missing, and replaces nothing that works."""
    modules = {f"{_ROOT}.{old}": f"{_ROOT}.{new}" for old, new in _MODULES.items()}
    gone = {old: new for old, new in modules.items() if importlib.util.find_spec(old) is None}
    sys.meta_path.insert(0, importers.AliasImporter(gone))
    for name, homes in _NAMES.items():
        wrapt.register_post_import_hook(functools.partial(_add_names, homes), f"{_ROOT}.{name}")
    wrapt.register_post_import_hook(_find_batch_normalization, f"{_ROOT}.layers.normalization")


def has_moved(module: str, name: str = "") -> bool:
    """Whether `restore` brings back this module, or this name in it."""
    module = module.removeprefix(f"{_ROOT}.")
    names = " ".join(_NAMES.get(module, {}).values())
    return module in _MODULES or f"{module}.{name}" in _MODULES or name in importers.renames(names)


def _add_names(homes: dict[str, str], module: ModuleType) -> None:
    for home, names in homes.items():
        for old, new in importers.renames(names).items():
            if not hasattr(module, old):
                setattr(module, old, getattr(importlib.import_module(f"{_ROOT}.{home}"), new))


def _find_batch_normalization(module: ModuleType) -> None:
    """TensorFlow looks for it in a part of Keras 2 that has since gone under `src`."""
    home = f"{keras2.source()}.legacy_tf_layers.normalization"
    vars(module)["normalization"] = LazyLoader("normalization", vars(module), home)
