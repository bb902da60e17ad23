import importlib
import json

import numpy as np
import polars as pl
import pytest

from riskcert import P2LClassifier, RiskcertError, bounds
from riskcert.cli.main import main
from riskcert.learners.scikit import ScikitLearner
from riskcert.workflows.reproduce import paper, reproduce, runs, trees
from riskcert.workflows.reproduce.paper import PAIRS, SEEDS, TABLES, published

TREES = {"tables": [10], "datasets": ["concrete"], "seeds": [1, 2]}
FLAGS = ["--tables", "10", "--datasets", "concrete", "--seeds", "1"]


@pytest.fixture
def made_up_data(tmp_path, monkeypatch):
    """Small files under the real names, and a grid to match."""
    generator, folder = np.random.default_rng(0), tmp_path / "data"
    for name in ("uci", "mnist"):
        (folder / name).mkdir(parents=True)
    cement = generator.uniform(0, 1, 100)
    table = {"cement": cement, "Concrete compressive strength": 10 + 50 * cement + generator.normal(size=100)}
    pl.DataFrame(table).write_csv(folder / "uci/concrete.csv")
    for part, rows in (("train", 200), ("t10k", 30)):
        labels = np.uint8(np.arange(rows) % 10)
        images = generator.integers(20, size=(rows, 8, 8), dtype=np.uint8)
        images[np.arange(rows), 2 + labels // 5 * 2, 1 + labels % 5] = 255
        for kind, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, dtype=">u4").tobytes()
            (folder / f"mnist/{part}-{kind}-ubyte").write_bytes(header + array.tobytes())
    monkeypatch.setenv("RISKCERT_DATA", str(folder))
    monkeypatch.setitem(runs.GRIDS["reduced"], "tree", {"min_samples_leaf": (1, 5), "patience": (2,)})
    paper._fetch.cache_clear()
    yield
    paper._fetch.cache_clear()


def test_the_full_preset_is_the_papers_grid():
    full = runs.select("full", (), (), (), ())
    sizes = {(one.model, one.dataset): len(one.points(baseline=False)) for one in full.experiments}
    assert {row: size for row, size in sizes.items() if row[1] in ("mnist49", "mnist", "airfoil")} == {
        ("mlp", "mnist49"): 8, ("cnn", "mnist49"): 8, ("cnn", "mnist"): 108, ("pbb", "mnist"): 252,
        ("tree", "airfoil"): 252, ("forest", "airfoil"): 504,
    }  # fmt: skip
    assert len(sizes) == 22
    assert {one.seeds for one in full.experiments} == {SEEDS}
    assert set(published()["tables"]) == set(map(str, TABLES))


def test_every_row_gets_one_seed_before_any_gets_two():
    listed = list(runs.select("reduced", (6,), (1,), (), (1, 2)).runs())
    assert [run.seed for run in listed] == sorted(run.seed for run in listed)
    assert {run.dataset for run in listed if run.model == "cnn"} == {"mnist49", "mnist56"}


@pytest.mark.parametrize("pair", PAIRS)
def test_the_published_figures_recompute(pair):
    row, n = published()["tables"]["1"][pair], published()["certified_rows"][pair]
    kl = bounds.kl(n=n, k=round(row["k"][0]), mean_loss=0, delta=0.01)
    assert kl == pytest.approx(row["kl_bound"][0], abs=3e-4)


def test_splits_have_the_papers_sizes(real_data):
    sizes = {name: paper.split(name, 1) for name in ("concrete", "infrared")}
    assert [(len(rows.y) - len(rows.y) // 10, len(rows.test_y)) for rows in sizes.values()] == [(835, 103), (827, 102)]


def test_a_row_is_the_best_grid_point_with_delta_shared(made_up_data, tmp_path):
    (row,) = reproduce(tmp_path, **TREES).tables[10]
    records = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*certified*")]
    bounds_by_leaf = {leaf: [] for leaf in (1, 5)}
    for record in records:
        bounds_by_leaf[record["run"]["settings"]["min_samples_leaf"]].append(record["result"]["final"]["kl_bound"])
    best = min(bounds_by_leaf.values(), key=np.mean)
    assert row.ours["kl_bound"] == pytest.approx((np.mean(best), np.std(best)))
    assert (row.seeds, row.paper["kl_bound"]) == ((1, 2), (46.56, 1.74))
    assert [record["run"]["grid_size"] for record in records] == [2] * 4
    assert row.ours["baseline_test_loss"][0] < 5


def test_runs_of_another_recipe_are_not_mixed_in(made_up_data, tmp_path, monkeypatch):
    assert reproduce(tmp_path, **TREES).finished == 8
    monkeypatch.setattr(runs, "_RESULTS_VERSION", 0)
    assert reproduce(tmp_path, train=False, **TREES).finished == 0


def test_a_regression_stops_by_its_validation_loss_and_pays_for_any_step(made_up_data, monkeypatch):
    fitted, fit = [], trees.P2LRegressor.fit
    monkeypatch.setattr(
        trees.P2LRegressor, "fit", lambda *given, **named: fitted.append(fit(*given, **named)) or fitted[0]
    )
    run = runs.GridRun("tree", "concrete", {"patience": 3}, 1, False, 4)
    final = trees.certified(run, paper.split("concrete", 1))["final"]
    losses, (claim,) = fitted[0].estimator.losses, fitted[0].certificate_.claims
    assert len(losses) == final["k"] == np.argmin(losses) + 1 + 3
    assert all(step - np.argmin(losses[: step + 1]) < 3 for step in range(len(losses) - 1))
    assert final["validation_loss"] == pytest.approx(losses[-1] ** 0.5)
    assert (claim.method, claim.bound) == ("stable", final["certificate"])
    assert claim.arguments["delta"] == pytest.approx(0.01 / 4 * 0.99 * 6 / (np.pi * (final["k"] + 1)) ** 2)


def test_the_authors_cnn_drops_channels_and_reads_pixels_from_0_to_1():
    torch = pytest.importorskip("torch")
    from riskcert.workflows.reproduce.networks import authors_cnn

    network = authors_cnn((28, 28), 2, dropout=0.2)
    assert [type(layer).__name__ for layer in network][1:] == [
        "Conv2d", "ReLU", "Dropout2d", "Conv2d", "MaxPool2d", "ReLU", "Dropout2d", "FlattenChannelsLast",
        "Linear", "ReLU", "Dropout", "Linear",
    ]  # fmt: skip
    assert torch.equal(network[0](torch.full((3, 28, 28), 255.0)), torch.ones(3, 1, 28, 28))


def test_the_authors_epochs_keep_one_order_as_the_picks_grow():
    torch = pytest.importorskip("torch")
    from riskcert.workflows.reproduce.networks import AuthorsLearner

    epochs = []

    def note_batch(module, rows):
        if module.training:
            epochs.append(rows[0][:, 0].tolist())

    def linear():
        module = torch.nn.Linear(1, 2)
        module.register_forward_pre_hook(note_batch)
        return module

    X, y = np.arange(60.0)[:, None], np.arange(60) % 2
    learner = AuthorsLearner.paper("mlp", max_epochs=2).set_params(module=linear, module_params=None)
    P2LClassifier(learner, prior_fraction=0, select="final", max_steps=8).fit(X, y)
    last = max(epochs, key=len)
    assert len(last) == 8
    assert all(epoch == [row for row in last if row in epoch] for epoch in epochs)


def test_a_row_past_the_clip_gives_no_gradient():
    torch = pytest.importorskip("torch")
    from riskcert.workflows.reproduce.networks import clipped_cross_entropy

    logits = torch.tensor([[0.0, 0.0], [0.0, 20.0]], requires_grad=True)
    loss = clipped_cross_entropy(logits, torch.tensor([0, 0]))
    loss.backward()
    assert loss.item() == pytest.approx((np.log(2) + np.log(1e5)) / 2)
    assert logits.grad.tolist() == [[-0.25, 0.25], [0, 0]]


def test_it_resumes_and_redoes_only_what_is_missing_or_damaged(made_up_data, tmp_path):
    whole = reproduce(tmp_path, **TREES)
    first, second, *_ = sorted(tmp_path.glob("runs/*"))
    first.unlink()
    second.write_text(second.read_text()[:50])
    assert reproduce(tmp_path, train=False, **TREES).finished == whole.planned - 2
    lines = []
    assert reproduce(tmp_path, progress=lines.append, **TREES).tables == whole.tables
    assert len(lines) == 2


def test_ctrl_c_inside_a_fit_stops_the_job_and_records_nothing(made_up_data, tmp_path, monkeypatch, capsys):
    update, presses = ScikitLearner.update, [KeyboardInterrupt]

    def interrupted(self, setup, previous, picked, added):
        if self.estimator.min_samples_leaf == 5 and len(picked) == 3 and presses:
            raise presses.pop()
        return update(self, setup, previous, picked, added)

    monkeypatch.setattr(ScikitLearner, "update", interrupted)
    assert main(["reproduce", *FLAGS, "--out", str(tmp_path)]) == 130
    assert "resume" in capsys.readouterr().err
    (kept,) = tmp_path.glob("runs/*")
    assert json.loads(kept.read_text())["run"]["settings"]["min_samples_leaf"] == 1


def test_the_command_marks_what_is_no_certificate(made_up_data, tmp_path, capsys):
    assert main(["reproduce", *FLAGS, "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("kl†", "For comparison only", "46.56±1.74", "ours, 1 seed"))
    assert (tmp_path / "tables.md").read_text().strip() == printed.strip()
    assert main(["reproduce", *FLAGS, "--out", str(tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["finished"] == 4


def test_networks_give_their_tables_and_figure(made_up_data, tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    monkeypatch.setattr(importlib.import_module("riskcert.workflows.reproduce.networks"), "TEN_CLASS_BATCH", 64)
    quick = {"dropout": (0.1,), "learning_rate": (1e-3,), "max_epochs": (3,), "blocks": (1,)}
    monkeypatch.setitem(runs.GRIDS["reduced"], "cnn", quick)
    monkeypatch.setitem(runs.GRIDS["reduced"], "cnn, ten classes", quick | {"prior_fraction": (0.5,)})
    pbb = {"dropout": (0.1,), "epochs": (1,), "prior_epochs": (0,), "draws": (100,)}
    monkeypatch.setitem(runs.GRIDS["reduced"], "pbb, ten classes", pbb)
    assert (
        main(["reproduce", "--tables", *"1238", "--datasets", "mnist08", "mnist", "--out", str(tmp_path), "--json"])
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    last, least = (result["tables"][number][0] for number in "12")
    assert last["paper"]["p2l_bound_corrected"][0] == pytest.approx(0.0125, abs=5e-5)
    assert least["ours"]["kl_bound"][0] == min(bound for _, bound in result["figures"]["2"]["mnist08"]["1"])
    n, k = 36, round(least["ours"]["k"][0])
    errors, share = round(least["ours"]["train_loss"][0] * (n - k)), 0.01 * 0.05 * 6 / (np.pi * (k + 1)) ** 2
    at_end = k == last["ours"]["k"][0]
    expected = last["ours"]["certificate"][0] if at_end else bounds.p2l(n=n, k=k + errors, delta=share)
    assert least["ours"]["certificate"][0] == pytest.approx(expected)
    for rows in result["tables"].values():
        assert all("certificate" in row["ours"] for row in rows)
        assert all(set(row["paper"]) - {"p2l_bound_corrected"} <= set(row["ours"]) for row in rows)
    assert (tmp_path / "figure2.svg").read_text().startswith("<svg")


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"tables": [4]}, "no table 4"),
        ({"datasets": ["cifar"]}, "mnist08"),
        ({"tables": [9], "datasets": ["mnist"]}, "No selected table"),
        ({"seeds": [-1]}, "at least 0"),
    ],
)
def test_a_bad_selection_is_explained(selection, message, tmp_path):
    with pytest.raises(RiskcertError, match=message):
        reproduce(tmp_path, **selection)
