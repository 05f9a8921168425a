"""The protocol's routes, as an ASGI application."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import reprlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

from estkit.errors import UsageError, needing_extra
from estkit.export.loaded import Signature, TensorInfo
from estkit.formats.files import Json, PathLike
from estkit.serve import codec
from estkit.serve.admission import QueueSlot, RequestQueue
from estkit.serve.codec import HttpError
from estkit.serve.settings import Settings
from estkit.serve.versions import ServedModel, State, Versions

with needing_extra("serve"):
    from starlette.applications import Starlette
    from starlette.exceptions import HTTPException
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.routing import Route

_MODEL_PATHS = [
    "/v1/models/{name}" + rest for rest in ("", "/versions/{version:int}", "/labels/{label}")
]
# The types that TensorFlow and NumPy name differently.
_TYPES = {"float16": "half", "float32": "float", "float64": "double", "object": "string"}

_log = logging.getLogger("estkit")


def app(model_dir: PathLike, **kwargs: Any) -> Starlette:
    """Loads an export and returns the server as an ASGI application, to run as you choose.

    The end of the application's lifespan frees the model.

    Args:
        model_dir: An export, a folder of numbered exports, or a model directory.
        kwargs: The fields of `Settings`. `host`, `port` and `drain_seconds` have no effect.
    """
    settings = Settings.of(kwargs)
    return application(Versions(model_dir, settings), settings)


def application(versions: Versions, settings: Settings) -> Starlette:
    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(versions.close)

    handlers = _Handlers(versions, settings)
    routes = [
        _route("POST", f"{path}:{method}", functools.partial(handlers.infer, method))
        for method in ("predict", "classify", "regress")
        for path in _MODEL_PATHS
    ]
    routes += [_route("GET", f"{path}/metadata", handlers.metadata) for path in _MODEL_PATHS]
    routes += [_route("GET", path, handlers.status) for path in _MODEL_PATHS]
    routes.append(_route("GET", "/health", handlers.health))
    made = Starlette(
        routes=routes, exception_handlers={HTTPException: handlers.unrouted}, lifespan=lifespan
    )
    made.router.redirect_slashes = False  # The protocol has no redirects.
    return made


class _Handlers:
    def __init__(self, versions: Versions, settings: Settings) -> None:
        self._versions, self._name, self._queue = versions, settings.name, RequestQueue(settings)

    async def infer(self, method: str, request: Request) -> bytes:
        version = self._version(request)
        with contextlib.closing(QueueSlot(self._queue, request)) as slot:
            body = codec.decode(await slot.body())
            with self._versions.using() as model:
                return await self._checked(model, version).answer(method, body)

    async def metadata(self, request: Request) -> bytes:
        model = self._checked(self._versions.current, self._version(request))
        return codec.encode(_metadata(self._name, model))

    async def status(self, request: Request) -> bytes:
        version, states = self._version(request), self._versions.states()
        if version is not None:
            if version not in states:
                raise HttpError(404, f"Could not find version {version} of model {self._name}.")
            states = {version: states[version]}
        return codec.encode(_status(states))

    async def health(self, request: Request) -> bytes:
        return codec.encode({"status": "ok", "version": str(self._versions.current.version)})

    async def unrouted(self, request: Request, error: Exception) -> Response:
        path = request.scope["path"]
        return _error(
            400 if path.startswith("/v1/") else 404,  # As TensorFlow Serving has it.
            f"Malformed request: {request.method} {path[:200]}. POST to "
            f"/v1/models/{self._name}:predict, or GET /v1/models/{self._name}/metadata.",
        )

    def _version(self, request: Request) -> int | None:
        """The one that the URL asks for, if the rest of the URL is right."""
        found = request.path_params
        if ":" in found["name"]:  # Such as a GET of :predict, which looks like one of the status.
            raise HTTPException(405)
        if found["name"] != self._name:
            raise HttpError(
                404,
                f"Servable not found for request: the model is {self._name!r}, not "
                f"{reprlib.repr(found['name'])}.",
            )
        if "label" in found:
            raise UsageError(
                f"Unrecognized servable version label {reprlib.repr(found['label'])}: this server "
                "has no labels. Leave it out, or use /versions/NUMBER."
            )
        return found.get("version")

    def _checked(self, model: ServedModel, version: int | None) -> ServedModel:
        if version not in (None, model.version):
            raise HttpError(
                404,
                f"Servable not found for request: version {model.version} of {self._name!r} is in "
                f"service, not {version}.",
            )
        return model


def _route(method: str, path: str, handler: Callable[[Request], Awaitable[bytes]]) -> Route:
    async def respond(request: Request) -> Response:
        try:
            return Response(await handler(request), media_type="application/json")
        except UsageError as error:
            return _error(400, str(error))
        except HttpError as error:
            return _error(error.status, str(error), error.headers)
        except HTTPException:
            raise
        except Exception as error:
            # The message may quote the request, so it is logged with its control codes escaped.
            _log.warning("A request failed: %s %r", type(error).__name__, str(error)[:2000])
            return _error(500, f"The model failed with {type(error).__name__}. See the log.")

    return Route(path, respond, methods=[method])


def _error(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(codec.encode({"error": message}), status, headers, "application/json")


def _status(states: Mapping[int, State]) -> Json:
    """This and the metadata are as protobuf writes TensorFlow Serving's: an int64 is a string."""
    described = [
        {
            "version": str(version),
            "state": name,
            "status": {"error_code": "UNKNOWN" if error else "OK", "error_message": error},
        }
        for version, (name, error) in states.items()
    ]
    return {"model_version_status": described}


def _metadata(name: str, model: ServedModel) -> Json:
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
