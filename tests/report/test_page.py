import shutil

import numpy as np
import pandas as pd
import pytest
from models import blobs, line
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from riskcert import P2LClassifier, P2LRegressor, TableEncoder, bounds, plot_run, progress_bar, save, write_report
from riskcert.cli.main import main
from riskcert.report import progress
from riskcert.report.against_holdout import holdout_sentences
from riskcert.report.bound_parts import bound_parts

ATTACK = "<script>document.title='run'</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def model():
    X, y = blobs(200)
    frame = pd.DataFrame({ATTACK: X[:, 0], "b": X[:, 1], "remark": ATTACK})
    pipeline = make_pipeline(TableEncoder(), SVC(C=30))
    return P2LClassifier(pipeline, prior_fraction=0, per_class=True).fit(frame, np.array([ATTACK, "$x^$"])[y])


def test_the_page_in_a_browser_narrow_and_wide(model, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    write_report(model, tmp_path / "report.html")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with playwright.sync_playwright() as driver:
        page, requests = driver.chromium.launch(executable_path=chromium, args=quiet).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.inner_text(".claim") == model.certificate_.sentences()[0]
        assert page.locator("script, img").count() == 0
        assert ATTACK in page.inner_text("body")
        assert "riskcert verify model.riskcert --data" in page.inner_text("body")
        for width, side_by_side in ((360, False), (1280, True)):
            page.set_viewport_size({"width": width, "height": 800})
            run, parts = (page.locator(f"#{name} svg").bounding_box() for name in ("run", "parts"))
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert run["width"] > 300
            assert (parts["x"] > run["x"] + run["width"]) == side_by_side
        assert len(requests) == 1


def test_the_command_repeats_itself_and_can_leave_the_data_out(model, tmp_path):
    save(model, tmp_path / "m.riskcert", rows=True)
    pages = []
    for more in ([], [], ["--no-data"]):
        assert main(["report", str(tmp_path / "m.riskcert"), "--out", str(tmp_path / "page.html"), *more]) == 0
        pages.append((tmp_path / "page.html").read_text())
    value = f"{model.fitted_.kept.picked.X['b'][0]:.10g}"
    assert pages[0] == pages[1]
    assert (value in pages[0], value in pages[2]) == (True, False)


def test_picked_images_are_shown(tmp_path):
    digits = load_digits(n_class=2)
    pipeline = make_pipeline(FunctionTransformer(lambda X: X.reshape(len(X), -1)), SVC())
    model = P2LClassifier(pipeline, prior_fraction=0).fit(digits.images, digits.target)
    write_report(model, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("data:image/png") == model.certificate_.k
    assert "estimator=..." in page


def test_notebooks_get_escaped_html_and_svg(model):
    html = model.certificate_._repr_html_()
    assert "<script>" not in html
    assert "&lt;script&gt;" in html
    assert plot_run(model)._repr_svg_().startswith("<svg")
    assert plot_run(model).axes[0].lines[-1].get_xydata().tolist() == [
        [model.certificate_.chosen_step, model.certificate_.bound]
    ]


def test_the_parts_add_up_to_the_bound(model):
    regressor = P2LRegressor(Ridge(), loss="rmse", select="final", max_steps=3).fit(*line())
    for certificate in (model.certificate_, regressor.certificate_):
        sizes = [size for _, size in bound_parts(certificate.claims[0])]
        assert sum(sizes) == pytest.approx(certificate.bound)
        assert sizes[0] == certificate.empirical_loss
        assert min(sizes[1:]) > 0


def test_the_break_even_holdout(model):
    most = max(e for e in range(40) if bounds.holdout(n=40, errors=e, delta=0.01) < model.certificate_.bound)
    assert f"40 rows would be tighter if its model erred on at most {most} " in holdout_sentences(model.certificate_)[0]


def test_progress_shows_k_and_the_bound_on_stderr(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    with progress_bar() as show:
        model = P2LClassifier(SVC(), prior_fraction=0, max_steps=3).fit(*blobs(), progress=show)
    out, error = capsys.readouterr()
    assert out == ""
    assert error.splitlines()[-1].startswith(f"step 3, k = {model.history_[-1].k}, best bound")
