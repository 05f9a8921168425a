import pytest
from tensorflow.python.util import deprecation

from estkit.bridge.deprecations import silenced


@pytest.fixture
def warns(caplog):
    @deprecation.deprecated(None, "Use the new one.", warn_once=False)
    def old():
        pass

    def call():
        caplog.clear()
        old()
        return "Use the new one." in caplog.text

    return call


def test_notices_come_back_after_an_error(warns):
    with silenced():
        assert not warns()
    with pytest.raises(ZeroDivisionError), silenced():
        raise ZeroDivisionError
    assert warns()


def test_notices_come_back_after_blocks_that_overlap_as_threads_do(warns):
    first = silenced()
    first.__enter__()
    with silenced():
        first.__exit__(None, None, None)
        assert not warns()
    assert warns()
