"""Every released name, parameter, command and flag still exists. Never regenerate the list; a release adds its own."""

import argparse
import functools
import importlib
import inspect
import json
from pathlib import Path

import pytest

from riskcert.estimators.presets import LEARNERS

RELEASED = json.loads((Path(__file__).parent / "fixtures" / "released-1.json").read_text())


def breaks(released, function):
    """How calls that fitted the `released` parameters could fail. A name that ends in = was keyword-only."""
    now = inspect.signature(function).parameters
    positional = [name for name, one in now.items() if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    was_positional = [name for name in released.split() if name[0] != "*" and name[-1] != "="]
    was = {name.strip("*=") for name in released.split()}
    needed = [name for name in now.keys() - was if now[name].default is now[name].empty and str(now[name])[0] != "*"]
    return [
        *(f"{name} is gone" for name in was - now.keys()),
        *(f"{name} is new and has no default" for name in needed),
        *(["the order changed"] if positional[: len(was_positional)] != was_positional else []),
    ]


def test_the_check_sees_each_kind_of_break():
    assert breaks("a b c=", lambda a, b, d=0, *, c: None) == []
    assert breaks("a b c=", lambda b, a, *, d: None) == [
        "c is gone",
        "d is new and has no default",
        "the order changed",
    ]


def test_names_and_signatures():
    pytest.importorskip("transformers")
    found = {}
    for name, released in RELEASED["names"].items():
        module, path = name.split(":")
        value = functools.reduce(getattr, path.split("."), importlib.import_module(module))
        if released is not None and (problems := breaks(released, value)):
            found[name] = problems
    assert found == {}


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_commands_and_flags(command):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"riskcert.cli.{command}").configure(parser)
    now = {flag for action in parser._actions for flag in action.option_strings or [action.dest]}
    assert set(RELEASED["commands"][command].split()) <= now


def test_learner_names():
    assert set(RELEASED["learners"].split()) <= set(LEARNERS)
