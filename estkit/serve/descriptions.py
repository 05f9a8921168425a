"""Status and metadata, as protobuf writes TensorFlow Serving's messages: an int64 is a string."""

from __future__ import annotations

from collections.abc import Mapping

from estkit.export.loaded import Signature, TensorInfo
from estkit.formats.files import Json
from estkit.serve.model import ServedModel
from estkit.serve.versions import State

# The types that TensorFlow and NumPy name differently.
_TYPES = {"float16": "half", "float32": "float", "float64": "double", "object": "string"}


def status(states: Mapping[int, State]) -> Json:
    described = [
        {
            "version": str(version),
            "state": name,
            "status": {"error_code": "UNKNOWN" if error else "OK", "error_message": error},
        }
        for version, (name, error) in states.items()
    ]
    return {"model_version_status": described}


def metadata(name: str, model: ServedModel) -> Json:
    signatures = {key: _signature(each) for key, each in model.signatures.items()}
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(model.version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def _signature(signature: Signature) -> Json:
    return {
        "inputs": {key: _tensor(info) for key, info in signature.inputs.items()},
        "outputs": {key: _tensor(info) for key, info in signature.outputs.items()},
        "method_name": signature.method,
        "defaults": {},
    }


def _tensor(info: TensorInfo) -> Json:
    kind = "invalid" if info.dtype is None else _TYPES.get(info.dtype.name, info.dtype.name)
    axes = [{"size": str(-1 if size is None else size), "name": ""} for size in info.shape or ()]
    return {
        "dtype": f"DT_{kind.upper()}",
        "tensor_shape": {"dim": axes, "unknown_rank": info.shape is None},
        "name": info.name,
    }
