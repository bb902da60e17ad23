import json
import pickle
import shutil
import sqlite3

import numpy as np
import polars as pl
import pytest
from encoders import CLEAN, TEXTS, draw, embed, write_encoder
from sklearn.base import clone
from soundness import assert_round_trip, rebuilt_predictor

from riskcert import P2LClassifier, P2LRegressor, RiskcertError, RiskcertWarning, load, save, verify
from riskcert.cli.main import main

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from riskcert import TextLearner, TransformerLearner  # noqa: E402
from riskcert.learners.neural import embedding, pretrained, tokenizer  # noqa: E402


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder"), 0)


@pytest.fixture
def embedded(monkeypatch):
    """The texts, as tokens, that have gone through the encoder."""
    calls, vector = [], embedding.Embedder._vector
    monkeypatch.setattr(embedding.Embedder, "_vector", lambda *given: calls.append(given[2]) or vector(*given))
    return calls


def learner_of(kind, encoder):
    return TextLearner(encoder) if kind == "text" else TransformerLearner(encoder, learning_rate=0.02)


def test_an_embedding_depends_on_its_text_alone(encoder):
    texts, threads = [*TEXTS, "", "the " * 99, "\ud800"], torch.get_num_threads()
    alone = np.concatenate([embed(TextLearner(encoder, cache=False), [text]) for text in texts])
    torch.set_num_threads(3)
    try:
        embed(TextLearner(encoder), texts[::2])
        np.testing.assert_array_equal(embed(TextLearner(encoder), texts[::-1]), alone[::-1])
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)


def test_the_cache_keeps_what_an_interrupted_run_finished(encoder, embedded, monkeypatch):
    monkeypatch.setattr(embedding, "ROWS_AT_ONCE", 4)
    tokens = tokenizer.Tokenizer.tokens

    def interrupted(self, text, most):
        if text == TEXTS[9]:
            raise KeyboardInterrupt
        return tokens(self, text, most)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tokenizer.Tokenizer, "tokens", interrupted)
        embed(TextLearner(encoder), TEXTS)
    assert len(embedded) == 8
    embed(TextLearner(encoder), TEXTS)
    assert len(embedded) == len(TEXTS)


def test_the_cache_is_never_read_for_another_encoder_or_setting(encoder, tmp_path):
    other = write_encoder(tmp_path / "other", 1)
    variants = [{}, {"encoder": other}, {"pooling": "first"}, {"prefix": "a "}, {"max_tokens": 4}]
    vectors = [
        embed(TextLearner(encoder).set_params(**variant), ["the the the good book film"]) for variant in variants
    ]
    assert len(np.unique(np.concatenate(vectors), axis=0)) == len(variants)


def test_a_damaged_cache_changes_no_embedding(encoder, cache):
    expected = embed(TextLearner(encoder), TEXTS)
    (file,) = cache.glob("embeddings/*")
    with sqlite3.connect(file) as database:
        database.execute("UPDATE embeddings SET vector = zeroblob(length(vector))")
    database.close()
    np.testing.assert_array_equal(embed(TextLearner(encoder), TEXTS), expected)
    file.write_bytes(b"no database" * 99)
    with pytest.warns(RiskcertWarning, match="not cached"):
        np.testing.assert_array_equal(embed(TextLearner(encoder), TEXTS), expected)


@pytest.mark.parametrize("kind", ["text", "transformer"])
def test_it_verifies_and_unpicked_rows_do_not_matter(encoder, kind, tmp_path):
    X, y = draw(80, 0)
    state = torch.get_rng_state()
    model = P2LClassifier(learner_of(kind, encoder), prior_fraction=0, select="final").fit(X, y)
    assert torch.equal(state, torch.get_rng_state())
    assert model.score(TEXTS, CLEAN) == 1
    assert any(pretrained.find(encoder).digest in sentence for sentence in model.certificate_.assumptions)
    assert_round_trip(model, X, y, tmp_path)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X[:1]), model.predict_proba(X)[:1])
    picked = np.isin(np.arange(80), model.compression_indices_)
    rebuilt, _ = rebuilt_predictor(model, np.where(picked, X, "a song").astype(object), np.where(picked, y, 1 - y))
    for name, array in model.predictor_.arrays().items():
        np.testing.assert_array_equal(rebuilt.arrays()[name], array)


@pytest.mark.parametrize("kind", ["text", "transformer"])
def test_a_real_target_is_learnt(encoder, kind):
    X, y = draw(200, 0)
    learner = learner_of(kind, encoder)
    model = P2LRegressor(learner, target_range=(0, 10), max_steps=1).fit(X, 10.0 * y)
    assert model.certificate_.bound < 4


@pytest.mark.parametrize("kind", ["text", "transformer"])
def test_another_encoder_under_the_same_name_is_noticed(encoder, kind, tmp_path):
    folder, path = str(shutil.copytree(encoder, tmp_path / "encoder")), tmp_path / "model.riskcert"
    X, y = draw(40, 0)
    model = P2LClassifier(learner_of(kind, folder), max_steps=0).fit(X, y)
    save(model, path)
    write_encoder(folder, 1)
    for use in (lambda: load(path), lambda: model.predict(X)):
        with pytest.raises(RiskcertError, match="not those that the model was certified with"):
            use()
    assert not verify(path, X, y).ok


def test_an_archive_cannot_start_a_download(encoder, tmp_path, monkeypatch):
    def hub(name, *, local_files_only, **options):
        assert not local_files_only
        downloads.append(name)
        return encoder

    downloads, path = [], tmp_path / "model.riskcert"
    monkeypatch.setattr("huggingface_hub.snapshot_download", hub)
    save(P2LClassifier(TextLearner("some/model"), max_steps=0).fit(*draw(20, 0)), path)
    load(path)
    monkeypatch.setenv("RISKCERT_CACHE", str(tmp_path / "another machine"))
    with pytest.raises(RiskcertError, match="hf download some/model"):
        load(path)
    assert downloads == ["some/model"]


def test_neither_pickles_nor_a_models_own_code_are_loaded(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    config = json.loads((folder / "config.json").read_text())
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    elsewhere = [{"transformers_weights": "adapter_model.bin"}, {"configuration_files": ["config.1.0.0.json"]}]
    for change, message in ((own, "Could not load"), *((change, "plain model") for change in elsewhere)):
        (folder / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(RiskcertError, match=message):
            embed(TextLearner(str(folder)), ["good"])
    assert not (tmp_path / "ran").exists()
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(RiskcertError, match="safetensors"):
        embed(TextLearner(str(folder)), ["good"])


@pytest.mark.parametrize(
    ("params", "message"),
    [({"encoder": "./no/such/folder"}, "no folder"), ({"pooling": "median"}, "pooling"), ({"ridge": 0}, "ridge")],
)
def test_bad_parameters_are_named(encoder, params, message):
    with pytest.raises(RiskcertError, match=message):
        P2LClassifier(clone(TextLearner(encoder)).set_params(**params)).fit(*draw(10, 0))


def test_the_command_reads_text_with_gaps_and_names_a_column_of_numbers(encoder, tmp_path, capsys):
    X, y = draw(60, 0)
    pl.DataFrame({"stars": np.arange(60) / 7, "text": [None, *X[1:]], "label": y}).write_csv(tmp_path / "rows.csv")
    data, out = str(tmp_path / "rows.csv"), str(tmp_path / "model.riskcert")
    command = ["fit", data, "--target", "label", "--learner", "text", "--param", f"estimator__encoder={encoder}"]
    assert main(command) == 2
    assert "'stars'" in capsys.readouterr().err
    assert main([*command, "--drop", "stars", "--out", out]) == 0
    assert main(["verify", out, "--data", data]) == 0


def test_the_default_encoder_tells_praise_from_blame():
    try:
        pretrained.find(TextLearner().encoder)
    except RiskcertError:
        pytest.skip("the encoder cannot be downloaded")
    texts = ["I loved it.", "Awful, a waste of money.", "Wonderful and moving.", "Terrible and boring."]
    model = P2LClassifier(TextLearner(), prior_fraction=0, select="final").fit(texts, [1, 0, 1, 0])
    assert model.predict(["Great, I love this.", "Horrible. Do not buy it."]).tolist() == [1, 0]
