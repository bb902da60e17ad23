import html
import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt
from sklearn.linear_model import LogisticRegression

import riskcert
from riskcert.cli.main import main
from riskcert.report.markdown import as_text

MARKUP = "1. *a* _b_ `c` [d](http://e.org) <b>f</b> | g\n# h &amp; ~~i~~ $j$ \\"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=(2, 900))
    y = np.where(a + 0.4 * generator.normal(size=900) > 0, "yes", "no")
    frame = pl.DataFrame({"a": a, "b": b, "y": y})
    frame[:600].write_csv("loan book's.csv")
    frame[600:].drop("y").write_csv("new.csv")
    return frame


def page_of(*flags):
    assert main(["report", "m.riskcert", "--out", "page.html", *flags]) == 0
    return Path("page.html").read_text()


def command_in(page):
    return html.unescape(re.search(r'<pre id="command">(.*?)</pre>', page, re.DOTALL)[1])


def test_a_holdouts_page_has_what_an_auditor_asks_for(table):
    table.with_columns(sex=np.where(table["b"] > 0, "F", "M|*"), old=pl.lit("no")).write_csv("-d.csv")
    flags = "--target y --scores a --output margins --positive yes --threshold recall=0.8 --by sex --against old"
    more = ["--require", "false_alarms=0.001", "--issuer", MARKUP, "--date", "2026-03-01", "--out", "m.riskcert"]
    assert main(["certify", "./-d.csv", *flags.split(), *more]) == 1
    page, certificate = page_of(), riskcert.load("m.riskcert").certificate_
    text = html.unescape(page)
    for wanted in (MARKUP, "2026-03-01", "at most 0.1%: NOT MET", "Labelled 'yes'", "Always predicting", "Chosen: "):
        assert wanted in text
    assert all(value in text for value in (certificate.plan_digest, *certificate.machine.values()))
    assert "pick" not in text.lower()
    assert page.count("<svg") == 5  # three metrics by subgroup, the threshold, and the bound's parts
    assert main(shlex.split(command_in(page))[1:]) == 0

    assert main(["report", "m.riskcert", "--out", "card.md"]) == 0
    card = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(Path("card.md").read_text())
    assert f"<strong>Issuer:</strong> {html.escape(' '.join(MARKUP.split()))}</li>" in card
    assert "<td>sex is 'M|*'</td>" in card
    assert command_in(page) in card


@pytest.mark.parametrize("text", [MARKUP, "- a", "+ a", "12) a", "> a", "__a__ snake_case", "![a](b)", "---", "<!-- a"])
def test_text_stays_text_in_markdown(text):
    rendered = MarkdownIt("commonmark").enable("strikethrough").render(as_text(text))
    assert rendered == f"<p>{html.escape(' '.join(text.split()))}</p>\n"


@pytest.mark.parametrize("kind", ["against", "pickle", "surrogate"])
def test_the_verify_command_runs_as_printed(table, kind):
    Path("old.pkl").write_bytes(pickle.dumps(LogisticRegression().fit(table[600:, :2], table["y"][600:])))
    riskcert.save(
        riskcert.certify(pickle.loads(Path("old.pkl").read_bytes()), table[:99, :2], table["y"][:99]), "old.riskcert"
    )
    command, flags = {
        "against": ("fit --learner logistic --against old.riskcert", ["--against", "old.riskcert"]),
        "pickle": ("certify --model old.pkl --allow-pickle", []),
        "surrogate": ("fit --learner logistic --unlabelled new.csv", ["--unlabelled", "new.csv"]),
    }[kind]
    assert main([*command.split(), "loan book's.csv", "--target", "y", "--out", "m.riskcert"]) == 0
    page = page_of(*flags)
    assert "stands for" not in page
    assert main(shlex.split(command_in(page))[1:]) == 0
    if kind == "surrogate":
        assert "The surrogate's error rate is at most" in html.unescape(page)
        assert riskcert.monitor(riskcert.load("m.riskcert")).update(table[600:, :2], table["y"][:300]).alarm


def test_pages_of_models_from_python(table, capsys):
    X, y = table[:600, :2], table["y"][:600]
    model = riskcert.P2LClassifier(LogisticRegression(), prior_fraction=0, select="final", max_steps=6)
    riskcert.save(model.fit(X, y, notes=["Rows 1 & 2 are alike."]), "m.riskcert", rows=False)
    page = page_of("--data", "loan book's.csv")
    assert "exported without its rows" in page
    assert "Rows 1 &amp; 2 are alike." in page
    assert "shows training rows" not in capsys.readouterr().err
    assert main(shlex.split(command_in(page))[1:]) == 0

    certificate = riskcert.certify_predictions(y, y)
    riskcert.save(certificate, "model.riskcert")
    riskcert.write_report(certificate, "page.html")
    exec(command_in(Path("page.html").read_text()), {"predicted": y, "y": y})
    assert certificate.sentences()[0] in capsys.readouterr().out
