"""What `mkdocs build` needs to know about estkit's pages and docstrings."""

import inspect
import logging
import re
from pathlib import Path

import griffe

import estkit

ROOT = Path(__file__).parents[1]


def on_page_markdown(markdown, page, **_):
    """The site has no source files, so a link to one becomes its path."""

    def as_path(link):
        if not (ROOT / link[2]).exists():
            logging.getLogger("mkdocs").warning("%s links to no file: %s", page.file, link[2])
        return f"{link[1]} (`{link[2]}`)"

    return re.sub(r"\[([^]]+)]\(\.\./([^)]+)\)", as_path, markdown)


def on_page_content(html, page, **_):
    """Every public name must be in the reference."""
    for name in estkit.__all__ if page.file.src_uri == "api.md" else ():
        value = getattr(estkit, name)
        members = [f"{name}.{each}" for each in getattr(value, "__all__", ())] or [name]
        for path in members:
            if f'id="estkit.{path}"' not in html:
                logging.getLogger("mkdocs").warning("The reference lacks estkit.%s.", path)


class Docstrings(griffe.Extension):
    """Fences the examples, and reads the docstrings that decorators complete as they run."""

    def on_package(self, *, pkg, **_):
        # A lazy package computes its `__all__` from its stub.
        for name in estkit.__all__:
            if inspect.ismodule(module := getattr(estkit, name)):
                pkg[name].exports = list(module.__all__)

    def on_object(self, *, obj, **_):
        if obj.is_alias or not obj.docstring:
            return
        decorators = {each.callable_path for each in getattr(obj, "decorators", ())}
        if decorators & {"estkit.options.documented", "estkit.models.params.listing_keys"}:
            obj.docstring.value = inspect.getdoc(griffe.dynamic_import(obj.path))
        example = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)
        obj.docstring.value = example.sub("```pycon\n\\g<0>\n```", obj.docstring.value)
