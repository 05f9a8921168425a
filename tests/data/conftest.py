import io
import json

import openpyxl
import pyarrow.parquet
import pytest

from estkit.data import ReadOptions, infer_schema, notices, read_typed


class Files:
    """Writes small files and reads them back."""

    def __init__(self, directory):
        self.directory = directory
        self._written = 0

    def write(self, content, name=None):
        """`content` is bytes, text, or rows as dicts for JSON Lines."""
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        self._written += 1
        path = self.directory / (name or f"file{self._written}")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def columns(self, **columns):
        rows = zip(*columns.values(), strict=True)
        return self.write([dict(zip(columns, row, strict=True)) for row in rows])

    def parquet(self, table, **options):
        pyarrow.parquet.write_table(table, content := io.BytesIO(), **options)
        return self.write(content.getvalue())

    def workbook(self, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(content := io.BytesIO())
        return self.write(content.getvalue())

    def data(self, content):
        """A path or a frame as it is, and anything else as a file."""
        return self.write(content) if isinstance(content, str | bytes | list) else content

    def infer(self, content, label="y", task=None, **options):
        return infer_schema(self.data(content), ReadOptions(**options), label=label, task=task)

    def read(self, content, schema, labelled=True, **options):
        path = self.data(content)
        batches = read_typed(path, schema, ReadOptions(**options), labelled=labelled)
        return [row for batch in batches for row in batch.to_pylist()]

    def load(self, content, label="y", **options):
        """Infers the schema and reads the rows with it."""
        path = self.data(content)
        with notices.once():
            schema = infer_schema(path, ReadOptions(**options), label=label)
            return self.read(path, schema, labelled=label is not None, **options)


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.fixture(scope="module")
def shared_files(tmp_path_factory):
    """For hypothesis, whose examples share their fixtures."""
    return Files(tmp_path_factory.mktemp("files"))
