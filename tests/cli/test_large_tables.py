"""A table that is read in pieces must give the certificate, the predictions and the questions of the whole table."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

from riskcert.cli.main import main
from riskcert.data import spill
from riskcert.errors import RiskcertError
from riskcert.io.archive import read_archive
from riskcert.io.sources import ReadOptions, isolation, limits, pieces, read_dataset
from riskcert.models import scoring

ROWS = 3_000


def table(seed=0):
    """Sorted by its label, so that the first piece lacks a class."""
    random = np.random.default_rng(seed)
    label = np.sort(random.integers(0, 2, ROWS))
    score = 1 / (1 + np.exp(-random.normal(3 * label - 1.5)))
    return pl.DataFrame({
        "label": label, "predicted": (score > 0.5).astype(int), "score": score, "size": random.normal(label),
        "region": np.array(["north", "south, \"far\"\nand cold", "Total"])[random.integers(0, 2 + label)],
    })  # fmt: skip


def saved(frame, folder, kind):
    if kind == "csv":
        frame.write_csv(folder / "rows.csv")
        return str(folder / "rows.csv")
    (folder / "parts").mkdir(exist_ok=True)
    for at, part in enumerate([frame[:700], frame[700:701], frame[701:]]):
        part.write_parquet(folder / "parts" / f"{at}.parquet")
    return str(folder / "parts")


@pytest.fixture
def both_ways(monkeypatch, capsys):
    """Runs a command on the whole table and on its pieces, and gives the status and the output of each."""
    monkeypatch.setattr(isolation, "decode", lambda what, decoder, *given: decoder(*given))  # a process takes a second

    def run(path, command, ways=("whole", "pieces")):
        found = []
        for way in ways:
            with monkeypatch.context() as patch:
                if way == "pieces":
                    patch.setattr(pieces, "PIECE_CELLS", 3_000)
                    patch.setattr(pieces, "PIECE_BYTES", 30_000)
                    patch.setattr(spill, "_BUCKET_CELLS", 1)
                assert (len(pieces.pieces_of(path, ReadOptions())) > 2) == (way == "pieces")
                found.append((main([str(word).replace("WAY", way) for word in command]), *capsys.readouterr()))
        return found

    return run


def same_certificate(both_ways, tmp_path, path, *flags):
    flags = flags if "--value" in flags else ("--target", "label", *flags)
    whole, cut = both_ways(path, ["certify", path, *flags, "--out", tmp_path / "WAY.riskcert"])
    assert (whole[0], cut[0]) == (0, 0), (whole[2], cut[2])
    first, second = (read_archive(tmp_path / f"{way}.riskcert").certificate for way in ("whole", "pieces"))
    assert first == second
    (check,) = both_ways(path, ["verify", tmp_path / "pieces.riskcert", "--data", path], ways=["pieces"])
    assert check[0] == 0, check
    return second


WORDS = pl.col("label", "predicted").replace_strict({0: "repaid", 1: "default"})
CASES = {
    "subgroups": (pl.all(), "--predictions predicted --by region --claim error recall"),
    "words": (WORDS, "--predictions predicted --by region --positive default --claim precision"),
    "missing": (pl.when(pl.col("size") < 2).then("predicted").alias("predicted"), "--predictions predicted"),
    "threshold": (pl.all(), "--scores score --threshold recall=0.8 --claim auc recall"),
    "both": (pl.all(), "--predictions predicted --scores score --claim brier --by region --gap"),
    "groups": ((pl.int_range(ROWS) % 400).alias("patient"), "--predictions predicted --group patient --by region"),
    "time": (pl.int_range(ROWS).shuffle(0).alias("day"), "--predictions predicted --time day"),
    "weights": ((1 + pl.col("label")).alias("w"), "--predictions predicted --weight w --max-weight 2"),
    "against": ((pl.col("size") > 0.5).cast(int).alias("old"), "--predictions predicted --against old"),
    "numbers": (pl.all(), "--predictions score --target-range 0 1"),
}


@pytest.mark.parametrize(
    ("case", "kind"), [*((case, "parquet") for case in CASES), *((case, "csv") for case in list(CASES)[:4])]
)
def test_pieces_give_the_certificate_of_the_whole_table(both_ways, tmp_path, case, kind):
    change, flags = CASES[case]
    same_certificate(both_ways, tmp_path, saved(table().with_columns(change), tmp_path, kind), *flags.split())


ROW = pl.int_range(ROWS)
VALUE_CASES = {
    "missing": (pl.when(pl.col("size") < 2).then("score").alias("new"), "--value new --against predicted --by region"),
    "late": (pl.when(ROW >= 1_000).then("predicted").alias("new"), "--value new score --by label"),
    "groups": ((ROW % 400).alias("patient"), "--value score --against label --group patient --by region"),
    "judge": (pl.when(ROW % 7 == 0).then("label").alias("truth"), "--value truth --judge predicted"),
    "quantile": (ROW.shuffle(0).alias("day"), "--value size --quantile 0.9 --lower-is-better --time day"),
}


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("case", VALUE_CASES)
def test_pieces_give_the_certificate_of_a_whole_table_of_values(both_ways, tmp_path, case, kind):
    change, flags = VALUE_CASES[case]
    same_certificate(both_ways, tmp_path, saved(table().with_columns(change), tmp_path, kind), *flags.split())


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_values_are_certified_verified_and_watched_past_the_limit_on_whole_files(
    both_ways, tmp_path, monkeypatch, kind
):
    path, archive = tmp_path / f"rows.{kind}", tmp_path / "pieces.riskcert"
    getattr(table(), f"write_{kind}")(path)
    getattr(table(2), f"write_{kind}")(later := tmp_path / f"later.{kind}")
    same_certificate(both_ways, tmp_path, path, "--value", "score", "--by", "region")
    whole, cut = both_ways(later, ["monitor", archive, later, "--json"])
    assert cut[:2] == whole[:2] and json.loads(cut[1])["rows"] == ROWS

    monkeypatch.setattr(limits, "MAX_BYTES", path.stat().st_size - 1)
    for command in (["certify", path, "--value", "score"], ["verify", archive, "--data", path]):
        whole, cut = both_ways(path, command)
        assert (whole[0], cut[0]) == (2, 0), (whole, cut)


def test_a_column_that_starts_empty_does_not_shift_the_positions_of_the_others(both_ways, tmp_path):
    rows = table().select("size", pl.when(ROW >= 2_000).then("predicted"), "score")
    rows.write_csv(path := tmp_path / "rows.csv", include_header=False)
    whole, cut = both_ways(path, ["certify", path, "--value", "1"])
    assert (whole[0], cut[0]) == (0, 2) and "Add a header" in cut[2]


@pytest.mark.parametrize("flag", ["--predictions", "--value"])
def test_copies_in_different_pieces_count_once(both_ways, tmp_path, flag):
    path = saved(pl.concat([table()[::2], table()[::2]]), tmp_path, "parquet")
    assert same_certificate(both_ways, tmp_path, path, flag, "predicted").claims[0].n == ROWS // 2


@pytest.mark.parametrize("times", [1, 2])
def test_a_table_of_categories_has_copies_only_if_it_was_written_out_twice(both_ways, tmp_path, times):
    random = np.random.default_rng(0)
    base = random.integers(0, 10, ROWS)
    kinds = {name: (base + random.integers(0, 4, ROWS)) % 12 for name in "abc"}
    rows = table().select("label", "predicted", **{name: pl.Series(own) for name, own in kinds.items()})
    path = saved(pl.concat([rows] * times), tmp_path, "parquet")
    certificate = same_certificate(both_ways, tmp_path, path, "--predictions", "predicted")
    assert (certificate.sampling.distinct_rows is None) == (times == 1)


@pytest.mark.parametrize("flags", ["--target label --predictions predicted", "--value score"])
def test_subjects_that_never_repeat_within_a_piece_raise_the_question(both_ways, tmp_path, flags):
    path = saved(table().with_columns(patient_id=pl.int_range(ROWS) % 2_000), tmp_path, "parquet")
    whole, cut = both_ways(path, ["certify", path, *flags.split()])
    assert cut == whole
    assert cut[0] == 2 and "3,000 rows share 2,000 values" in cut[2]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_model_is_certified_served_and_watched_in_pieces(both_ways, tmp_path, kind):
    skops = pytest.importorskip("skops.io")
    training = pytest.importorskip("pandas").DataFrame(table(1).to_dict(as_series=False))
    skops.dump(DecisionTreeClassifier(max_depth=3).fit(training[["size", "score"]], training["label"]), tmp_path / "m")
    path, archive = saved(table(), tmp_path, kind), tmp_path / "pieces.riskcert"
    same_certificate(both_ways, tmp_path, path, "--model", tmp_path / "m", "--by", "region")

    path = saved(table(2), tmp_path, kind)
    whole, cut = both_ways(path, ["predict", archive, path, "--probabilities"])
    assert cut[:2] == whole[:2] and cut[1].count("\n") == ROWS + 1
    whole, cut = both_ways(path, ["monitor", archive, path, "--json"])
    assert cut[:2] == whole[:2] and json.loads(cut[1])["rows"] == ROWS


def test_each_batch_of_a_sorted_table_comes_from_all_over_it(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_CELLS", 3_000)
    monkeypatch.setattr(spill, "_BUCKET_CELLS", 1_000)
    path = saved(table().with_row_index("place"), tmp_path, "parquet")
    rows = read_dataset(path, ReadOptions(target="label", in_pieces=True))
    order = scoring.shuffled(rows.X, rows.y)
    places = [batch["place"].to_numpy() for batch in spill.in_batches(rows.X, order, 64)]
    assert np.array_equal(np.concatenate(places), order)
    assert all(np.ptp(batch) > 0.8 * ROWS for batch in places)


@pytest.mark.parametrize("stray", [False, True])
def test_a_messy_file_is_cut_without_losing_a_row(tmp_path, monkeypatch, stray):
    lines = [f"{at % 2};{at},5;{'12' + chr(34) if stray and at == 700 else 'Mean'}" for at in range(ROWS)]
    lines[2_000] = "broken"
    (path := tmp_path / "rows.csv").write_bytes(
        "\r\n".join(["Export ü", "", "label;size;kind", *lines, "", ""]).encode("cp1252")
    )
    options = {"target": "label", "skip_lines": [2_004]}
    whole = read_dataset(path, ReadOptions(**options))
    monkeypatch.setattr(pieces, "PIECE_BYTES", 8_000)
    cut = read_dataset(path, ReadOptions(**options, in_pieces=True))
    assert cut.X.take(np.arange(ROWS - 1)).equals(whole.X) and np.array_equal(cut.y, whole.y)
    assert cut.reading == whole.reading
    with pytest.raises(RiskcertError, match="Line 2004 has 1 field"):
        read_dataset(path, ReadOptions(target="label", in_pieces=True))
