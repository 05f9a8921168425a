"""What a released scikit-learn estimator holds still loads from a user's saved copy."""

import pkgutil


def test_a_saved_estimator_finds_its_classes_and_its_result_is_whole():
    for name in ("sklearn.kept:KeptExport", "pipeline.scoring.intervals:Interval"):
        assert isinstance(pkgutil.resolve_name(f"estkit.{name}"), type)
    kind = pkgutil.resolve_name("estkit.pipeline.result:Result")
    result = kind(None, 5, 5, "max_steps")
    loaded = object.__new__(kind)
    loaded.__setstate__({k: v for k, v in vars(result).items() if k != "exported_values"})
    assert loaded == result
