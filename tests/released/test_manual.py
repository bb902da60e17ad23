"""Programs and commands that follow the released manual keep working.

The text files beside this one are excerpts of that manual. Edit one only for a break that CHANGELOG.md announces.
An example that today's manual still has is skipped, because test_docs.py or test_reference.py runs it.
"""

import argparse
import ast
import doctest
import functools
import inspect
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import riskcert
from riskcert.cli.main import main

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
LIVE_MANUAL = "\n".join(page.read_text("utf-8") for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])


def sections(file):
    parts = re.split(r"^## (.*)\n", (HERE / file).read_text("utf-8"), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


PAGES, REFERENCE = sections("pages.txt"), sections("reference.txt")


def examples_to_run(text, language):
    """All of a page's examples if any has left the manual, since each may use the names of those before it."""
    examples = blocks(text, language)
    if set(examples) <= set(blocks(LIVE_MANUAL, language)):
        pytest.skip("today's manual has the same examples")
    if re.search("torch|Torch|PBB|TextLearner|ImageLearner|TransformerLearner", text):
        pytest.importorskip("torch")
    return "\n".join(examples)


def public(name):
    if name.startswith("estimator."):
        name = name.replace("estimator", "P2LRegressor" if name.endswith("interval") else "P2LClassifier")
    return functools.reduce(getattr, name.split("."), riskcert)


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if blocks(text, "python")])
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    code = examples_to_run(PAGES[page], "python")
    monkeypatch.chdir(tmp_path)
    exec(compile(code, page, "exec"), {"__name__": "__main__"})


def test_the_examples_that_need_a_download_still_import():
    pytest.importorskip("transformers")
    imports = re.findall(r"^from riskcert.*", "\n".join(blocks("\n".join(PAGES.values()), "py")), re.MULTILINE)
    assert imports
    exec("\n".join(imports), {})


@pytest.mark.parametrize("name", REFERENCE)
def test_the_example_of_the_reference_runs(name, tmp_path, monkeypatch):
    text = examples_to_run(REFERENCE[name], "pycon")
    # The examples use the name that they document, those beside it and a few libraries without an import.
    package = riskcert.bounds if name.startswith("bounds.") else riskcert
    names = {word: getattr(package, word) for word in set(re.findall(r"\w+", text)) & set(dir(package))}
    names |= {"np": np, "pl": pl, "Path": Path}
    if "nn." in text:
        names["nn"] = pytest.importorskip("torch").nn
    example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    monkeypatch.chdir(tmp_path)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed


def test_the_documented_signatures_still_take_their_arguments():
    pytest.importorskip("transformers")
    for name, text in REFERENCE.items():
        value = public(name)
        if not (written := re.match(r"`[\w.]+(\(.*\))`", text)):
            continue
        released = ast.parse(f"def f{written[1].replace('…', '...')}: pass").body[0].args
        positional = ["self"] * name.startswith("estimator.") + [one.arg for one in released.args]
        signature = inspect.signature(value)
        assert list(signature.parameters)[: len(positional)] == positional, name
        signature.bind(*positional, **{one.arg: None for one in released.kwonlyargs})


class ParsedError(BaseException):
    """Stops the command once its arguments are parsed."""


@pytest.mark.parametrize("command", (HERE / "commands.txt").read_text("utf-8").splitlines())
def test_the_command_still_parses(command, monkeypatch):
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(*arguments, **options):
        parse(*arguments, **options)
        raise ParsedError

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    with pytest.raises(ParsedError):
        main(shlex.split(command)[1:])


@pytest.mark.parametrize("line", (HERE / "flags.txt").read_text().splitlines(), ids=lambda line: line.split()[0])
def test_the_help_still_lists_every_flag(line, capsys):
    command, *flags = line.split()
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert set(flags) <= set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
