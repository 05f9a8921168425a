from tests.optimizers.conftest import optimized_session, session  # noqa: F401
