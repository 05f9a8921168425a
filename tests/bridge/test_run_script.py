"""`estkit run`, against what `python` itself does with the same arguments."""

import pytest

from estkit.cli import run_script
from estkit.errors import UsageError
from tests.bridge import support

SELF_PORTRAIT = """
import atexit, pickle, sys
from absl import app, flags

flags.DEFINE_string("model_dir", None, "Also a flag of estkit's own commands.")

class Local: pass

def annotated(value: int): pass

def main(argv):
    print(argv, flags.FLAGS.model_dir, sys.argv, sys.path[0], annotated.__annotations__)
    print(__name__, __file__, __package__, __spec__ and __spec__.name)
    return 7

atexit.register(lambda: print(pickle.dumps(Local())))
app.run(main)
"""


def both(*arguments, cwd):
    launchers = ([], support.ESTKIT_RUN)
    return [support.finish(support.start(*first, *arguments, cwd=cwd)) for first in launchers]


@pytest.mark.parametrize("target", ["package/tool.py", "-m package.tool", "-m package"])
def test_a_program_sees_what_python_would_show_it(tmp_path, target):
    (tmp_path / "package").mkdir()
    for name in ("tool", "__main__"):
        (tmp_path / "package" / f"{name}.py").write_text(SELF_PORTRAIT)
    plain, ours = both(*target.split(), "--model_dir=a b", "rest", "--", "-m", cwd=tmp_path)
    assert plain[0] == 7
    assert ours == plain


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("", 0),
        ("raise SystemExit", 0),
        ("raise SystemExit('message')", 1),
        ("import estkit.errors; raise estkit.errors.UsageError('theirs')", 1),
        ("def broken(:", 1),
    ],
)
def test_a_program_ends_as_it_would_under_python(tmp_path, source, code):
    (tmp_path / "script.py").write_text(source)
    plain, ours = both("script.py", cwd=tmp_path)
    assert plain[0] == code
    assert ours == plain


@pytest.mark.parametrize(("given", "chosen"), [({}, "1"), ({"TF_USE_LEGACY_KERAS": "0"}, "0")])
def test_legacy_keras_is_selected_when_installed_unless_the_user_chose(tmp_path, given, chosen):
    (tmp_path / "tf_keras.py").touch()
    (tmp_path / "script.py").write_text("import os; print(os.environ['TF_USE_LEGACY_KERAS'])")
    process = support.start(*support.ESTKIT_RUN, "script.py", cwd=tmp_path, **given)
    assert support.finish(process) == (0, f"{chosen}\n", "")


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([], "Name the script"),
        (["-m"], "Name the script"),
        (["--tf1"], "Name the script"),
        (["--tf2", "a.py"], "cannot read '--tf2'"),
        (["--tf1_packages"], "cannot read '--tf1_packages'"),
        (["--tf1", "absent.py"], "no script at 'absent.py'"),
        (["--tf1_packages=absent", "-m", "json.tool"], "no package 'absent'"),
        (["absent.py"], "no script at 'absent.py'"),
        (["-m", "absent.tool"], "no module named 'absent.tool'"),
        (["-m", "email"], "no module named 'email.__main__'"),
    ],
)
def test_mistakes_are_usage_errors(monkeypatch, argv, message):
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr("sys.argv", [])
    monkeypatch.setattr("sys.path", list(run_script.sys.path))
    with pytest.raises(UsageError, match=message):
        run_script.run(argv)
