"""Writes reference/python.md from the docstrings: python docs/make_reference.py"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import riskcert

PAGE = Path(__file__).parent / "reference" / "python.md"
# Recipes name these, and users never do.
FOR_RECIPES = ("FinishedClassifier", "FinishedRegressor")
SHARED_METHODS = {
    "P2LClassifier": ("fit", "predict", "predict_proba", "measured_loss"),
    "P2LRegressor": ("predict_interval",),
}


def public() -> Iterator[tuple[str, Any]]:
    yield from (
        (name, getattr(riskcert, name)) for name in sorted(riskcert.EXPORTS, key=str.lower) if name not in FOR_RECIPES
    )
    for owner, methods in SHARED_METHODS.items():
        yield from ((f"estimator.{name}", getattr(getattr(riskcert, owner), name)) for name in methods)
    bounds = ((f"bounds.{name}", getattr(riskcert.bounds, name)) for name in riskcert.bounds.__all__)
    yield from ((name, value) for name, value in bounds if callable(value))


def signature(name: str, value: Any) -> str:
    if inspect.isclass(value) and (issubclass(value, Exception) or name == "Certificate"):
        return name
    parameters = [
        one.replace(annotation=one.empty) for one in inspect.signature(value).parameters.values() if one.name != "self"
    ]
    return name + re.sub(r"<(?:[^<>]|<[^<>]*>)*>", "…", str(inspect.Signature(parameters)))


def markdown(docstring: str) -> str:
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
        elif title in ("Notes", "References"):
            parts.append(body.strip())
        else:
            entries = [entry.partition("\n") for entry in re.split(r"\n(?=\S)", body.strip())]
            lines = [
                f"- `{head.replace('`', '')}`{' — ' * bool(rest.strip())}{' '.join(rest.split())}"
                for head, _, rest in entries
            ]
            parts.append("\n".join([f"**{title}**", "", *lines]))
    return "\n\n".join(parts)


def page() -> str:
    entries = [
        f"## {name}\n\n`{signature(name, value)}`\n\n{markdown(inspect.getdoc(value) or '')}"
        for name, value in public()
    ]
    intro = "Generated from the docstrings by `python docs/make_reference.py`. Estimators share `estimator.…`."
    return "\n\n".join(["# API reference", intro, *entries]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
