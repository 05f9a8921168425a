import numpy as np
import pytest

from estkit.data import Kind, ReadOptions, Task, infer_schema

ROWS = 600
rng = np.random.default_rng(0)


def draw(choices, size=ROWS, **kwargs):
    return rng.choice(choices, size, **kwargs).tolist()


def phrases(words, length, separator=" "):
    return [separator.join(draw(list(words), length)) for _ in range(ROWS)]


COLUMNS = {
    "counter": (list(range(1, ROWS + 1)), Kind.IGNORED),
    "shuffled": (rng.permutation(ROWS).tolist(), Kind.IGNORED),
    "CustomerId": (draw(10**8, replace=False), Kind.IGNORED),
    "reference": ([f"A-{n:x}" for n in draw(10**8, replace=False)], Kind.IGNORED),
    "constant": (["same"] * ROWS, Kind.IGNORED),
    "nothing": ([None] * ROWS, Kind.IGNORED),
    "income": (draw(10**6, replace=False), Kind.NUMBER),
    "paid": (draw(10**6, replace=False), Kind.NUMBER),
    "height": (rng.normal(size=ROWS).tolist(), Kind.NUMBER),
    "numbers as text": (draw(["1.5", "2", "?"]), Kind.NUMBER),
    "store_id": (draw(30), Kind.CATEGORY),
    "area": (draw(["02134", "10001", "94110"]), Kind.CATEGORY),
    "doors": (draw(["2", "3", "4", "5more"]), Kind.CATEGORY),
    "member": (draw([True, False]), Kind.CATEGORY),
    "ticked": (draw(["x", None]), Kind.CATEGORY),
    "job": (draw(["head of sales and marketing", "cook", "bus driver"]), Kind.CATEGORY),
    "version": (draw(["1.2.10", "1.10.3"]), Kind.CATEGORY),
    "joined": (draw(["2024-01-31", "3 Mar 2021", ""]), Kind.DATE),
    "remark": (phrases("abcdefgh", 6), Kind.TEXT),
    "product": (phrases("abcdefghijklmnopqrstuvwxyz", 2), Kind.TEXT),
    "unspaced": (phrases("今日天気很好我们去公园", 12, ""), Kind.TEXT),
    "bracketed": (draw(["[deleted]", "[removed]"]), Kind.CATEGORY),
    "written tokens": (draw(['["a", "b"]', '["c"]']), Kind.TOKENS),
    "token_ids": ([draw(50, 3) for _ in range(ROWS)], Kind.TOKENS),
    "written numbers": (draw(["[1, 2.5]", "[3]"]), Kind.NUMERIC_SEQUENCE),
    "spaced numbers": (phrases(["0.5", "-1", "2"], 8), Kind.NUMERIC_SEQUENCE),
}


def test_kinds(files):
    path = files.columns(**{name: values for name, (values, _) in COLUMNS.items()})
    kinds = {column.name: column.kind for column in infer_schema(path).columns}
    assert kinds == {name: kind for name, (_, kind) in COLUMNS.items()}


def test_the_only_column_is_used_even_if_it_looks_like_an_id(files):
    path = files.columns(dna=phrases("ACGT", 30, ""), id=list(range(ROWS)), y=draw(2))
    assert [(c.name, c.kind) for c in infer_schema(path, label="y").features] == [
        ("dna", Kind.TEXT)
    ]
    path = files.columns(x=list(range(ROWS)), y=draw(2))
    assert infer_schema(path, label="y").features[0].kind is Kind.NUMBER


def repeated(values, counts):
    return np.repeat(values, counts).tolist()


TASKS = {
    "two words": ("y", ["no", "yes"], Task.BINARY),
    "two numbers": ("price", [-1, 1, 1], Task.BINARY),
    "three classes in a tiny file": ("y", [1, 2, 3, 1], Task.MULTICLASS),
    "digits": ("y", draw(10), Task.MULTICLASS),
    "speakers": ("y", repeated(range(1, 10), 30), Task.MULTICLASS),
    "letters": ("target", draw(26), Task.MULTICLASS),
    "a thousand classes": ("y", repeated(range(1000), 3), Task.MULTICLASS),
    "a thousand names": ("y", [f"c{n}" for n in draw(1000, 3000)], Task.MULTICLASS),
    "unbalanced": ("y", repeated(range(1, 8), [211, 283, 35, 2, 9, 17, 20]), Task.MULTICLASS),
    "with a gap": ("y", repeated([1, 2, 3, 5, 6, 7], [70, 76, 17, 13, 9, 29]), Task.MULTICLASS),
    "by frequency": ("y", repeated(range(46), [300 // n for n in range(1, 47)]), Task.MULTICLASS),
    "codes": ("y", draw([200, 301, 404, 500]), Task.MULTICLASS),
    "peaked but named": ("class", rng.binomial(8, 0.5, ROWS).tolist(), Task.MULTICLASS),
    "commas in names": ("y", draw(["Food, drink", "Travel", "Books, used"]), Task.MULTICLASS),
    "grades": ("y", repeated(range(3, 10), [2, 16, 145, 219, 88, 17, 1]), Task.REGRESSION),
    "flat but named": ("user_rating", draw(range(1, 6)), Task.REGRESSION),
    "ages": ("y", draw(range(18, 80)), Task.REGRESSION),
    "counts": ("y", (rng.geometric(0.1, ROWS) - 1).tolist(), Task.REGRESSION),
    "prices": ("label", draw(10**6), Task.REGRESSION),
    "a tiny regression": ("y", [10, 25, 31, 47], Task.REGRESSION),
    "fractions": ("y", [0.5, 1.5, 2.25], Task.REGRESSION),
    "decimal commas": (
        "y",
        [f"{n // 10},{n % 10}".removesuffix(",0") for n in draw(99)],
        Task.REGRESSION,
    ),
    "half stars": ("y", draw(["3", "3,5", "4", "4,5", "5"]), Task.REGRESSION),
    "lists of ids": ("y", draw(["3", "17", "3,17", "4", "4,17", "3,4"]), Task.MULTILABEL),
    "lists of names": ("y", draw(["drama", "comedy|drama", "comedy|war", "war"]), Task.MULTILABEL),
    "typed lists": ("y", [["a"], ["a", "b"], []], Task.MULTILABEL),
}


@pytest.mark.parametrize("case", TASKS)
def test_tasks(files, case):
    name, values, task = TASKS[case]
    path = files.columns(x=[index / 7 for index in range(len(values))], **{name: values})
    assert infer_schema(path, label=name).label.task is task


@pytest.mark.parametrize("spell", [list, " ".join, str])
def test_tags_follow_their_tokens(files, spell):
    tokens = [draw(list("abc"), length) for length in (3, 1, 5, 2)]
    path = files.columns(
        tokens=[spell(row) for row in tokens],
        other=[["x", "y"], ["x"], ["y"], ["y"]],
        y=[spell([token.upper() for token in row]) for row in tokens],
    )
    schema = infer_schema(path, label="y")
    assert (schema.label.task, schema.label.aligned_with) == (Task.TAGGING, "tokens")
    rows = files.read(path, schema)
    assert [row["tokens"] for row in rows] == tokens
    assert [row["y"] for row in rows] == [["abc".index(t) for t in row] for row in tokens]


def test_the_task_can_be_chosen_and_the_table_says_how(files):
    content = "x,y\n1,10\n5,2\n3,1\n"
    assert "regression label  values seldom repeat (else pass --task multiclass)" in (
        files.infer(content).describe()
    )
    label = files.infer(content, task="multiclass").label
    assert (label.classes, label.integer) == (("1", "2", "10"), False)
    assert files.infer("x,y\n1,a b\n5,c\n", task=Task.MULTILABEL).label.classes == ("a", "b", "c")


def test_a_sorted_file_is_read_to_its_end(files):
    schema = files.infer("x,late,y\n" + "1.25,,first\n" * 100_000 + "2,7,last\n")
    assert (schema.rows, schema.label.classes) == (100_001, ("first", "last"))
    assert [(c.name, c.missing) for c in schema.features] == [("late", 100_000), ("x", 0)]


def test_ids_weights_and_ignored_columns_are_not_features(files):
    path = files.write("Key,w,junk,x,y\n007,0.5,1,1,a\n008,2,oops,2,b\n")
    schema = infer_schema(path, label="Y", id_column="key", weight_column="W", ignore=["JUNK"])
    assert files.read(path, schema)[0] == {"x": 1, "Key": "007", "w": 0.5, "y": 0}
    assert files.read("x\n3\n", schema, labelled=False) == [{"x": 3}]


def test_labels_are_mapped_before_they_are_counted(files):
    path = files.write("x,y\n1,NA\n2,EU\n3,Europe\n")
    options = ReadOptions(label_map={"NA": "NA", "Europe": "EU"})
    assert infer_schema(path, options, label="y").label.classes == ("EU", "NA")


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("x,y\n1,no\n2,yes\n3,yes\n5,Yes.\n", "--label_map Yes.=yes"),
        ("x,y\nParis,a\nPARIS,b\nRome,a\n", "'Paris' and 'PARIS'"),
        ("date,y\n45306,a\n45370,b\n", "serial dates"),
        ("x,y\nOslo,1.5\nRome,2\nTotal,9.5\n", "line 4 looks like a row of totals"),
    ],
)
def test_doubts_are_voiced(files, caplog, content, warning):
    files.infer(content)
    assert warning in caplog.text
