import pytest

from estkit import Predictor, UsageError
from estkit.export import find_export


def make(root, *folders):
    for folder in folders:
        (root / folder).mkdir(parents=True)
        (root / folder / "saved_model.pb").write_bytes(b"not a model")


def test_the_newest_finished_export_is_found_and_the_best_comes_first(tmp_path):
    make(tmp_path, "export/latest/50")
    assert find_export(tmp_path) == tmp_path / "export/latest/50"

    make(tmp_path, "export/best/9", "export/best/10", "export/best/temp-11")
    (tmp_path / "export/best/12").mkdir()
    best = tmp_path / "export/best/10"
    for path in tmp_path, tmp_path / "export", best.parent, best, bytes(best):
        assert find_export(path) == best


def test_errors_name_the_path(tmp_path):
    with pytest.raises(UsageError, match="absent is not a directory"):
        find_export(tmp_path / "absent")
    with pytest.raises(UsageError, match="holds no exported model"):
        find_export(tmp_path)
    make(tmp_path, "7")
    with pytest.raises(UsageError, match=r"Cannot load the export in .*7"):
        Predictor(tmp_path)
