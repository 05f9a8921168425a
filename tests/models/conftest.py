from tests.optimizers.conftest import session  # noqa: F401
