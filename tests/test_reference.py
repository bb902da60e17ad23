"""Every public name has a numpydoc docstring whose example runs, and type checkers and the reference see it."""

import ast
import doctest
import inspect
import runpy
from pathlib import Path

import pytest

import riskcert

pytest.importorskip("transformers")
REFERENCE = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "make_reference.py"))
PUBLIC = dict(REFERENCE["public"]())


def test_the_reference_is_current():
    assert REFERENCE["PAGE"].read_text(encoding="utf-8") == REFERENCE["page"](), "run python docs/make_reference.py"


def test_type_checkers_see_every_export():
    imports = [node for node in ast.walk(ast.parse(inspect.getsource(riskcert))) if isinstance(node, ast.ImportFrom)]
    visible = {name.asname: node.module for node in imports for name in node.names}
    assert {name: f"riskcert.{module}" for name, module in riskcert.EXPORTS.items()}.items() <= visible.items()


@pytest.mark.parametrize("name", PUBLIC)
def test_its_docstring_has_the_sections_and_its_example_runs(name, tmp_path, monkeypatch):
    value = PUBLIC[name]
    text = inspect.getdoc(value)
    if not (inspect.isclass(value) and issubclass(value, Exception)):
        assert "Parameters\n---" in text or "Attributes\n---" in text or name == "progress_bar"
    if not inspect.isclass(value):
        assert "Returns\n---" in text or "Yields\n---" in text or name in ("save", "write_report")
    example = doctest.DocTestParser().get_doctest(text, dict(vars(inspect.getmodule(value))), name, None, 0)
    assert example.examples
    monkeypatch.chdir(tmp_path)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed
