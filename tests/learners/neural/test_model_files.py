"""A pretrained model is used as its own files say, all of them are pinned, and an incomplete one is refused."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from encoders import SIZES, WORDS, draw, embed, torch, transformers, write_encoder, write_model

from riskcert import P2LClassifier, RiskcertError, TextLearner, TransformerLearner, load, save
from riskcert.learners.neural import hub, pretrained, runtime

TEXT = "the good book a song"
BOTH = pytest.mark.parametrize("kind", [TextLearner, TransformerLearner])


@pytest.fixture
def folder(tmp_path):
    return Path(write_encoder(tmp_path / "encoder", 0))


def fit(learner, rows=None):
    X, y = draw(12, 0)
    return P2LClassifier(learner, max_steps=0).fit(X if rows is None else [rows] * 12, y)


def states_of(folder, text):
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")["input_ids"]
    return transformers.AutoModel.from_pretrained(folder)(tokens).last_hidden_state[0].detach().numpy()


def assert_direction(learner, expected, text=TEXT):
    np.testing.assert_allclose(embed(learner, [text])[0], expected / np.linalg.norm(expected), atol=1e-5)


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def write_sentence_files(folder, pooling, *later):
    parts = [
        ("", "Transformer"),
        ("1_Pooling", "Pooling"),
        *((f"{at}_{kind}", kind) for at, kind in enumerate(later, 2)),
    ]
    write_json(
        folder / "modules.json", [{"path": at, "type": f"sentence_transformers.models.{kind}"} for at, kind in parts]
    )
    write_json(folder / "1_Pooling/config.json", pooling)


@BOTH
def test_a_model_without_its_tokenizer_is_refused(kind, folder):
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").unlink()
    with pytest.raises(RiskcertError, match="tokenizer"):
        fit(kind(str(folder)))
    (folder / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS[:4]]))
    fit(kind(str(folder)))


@BOTH
@pytest.mark.parametrize(
    "spoil",
    [
        lambda weights: {f"wrapper.{name}": values for name, values in weights.items()},
        lambda weights: {name: values for name, values in weights.items() if "q_lin.weight" not in name},
        lambda weights: {name: values[:-1] if "word_emb" in name else values for name, values in weights.items()},
    ],
)
def test_weights_that_would_be_random_are_refused(kind, spoil, folder):
    file = folder / "model.safetensors"
    safetensors.numpy.save_file(spoil(safetensors.numpy.load(file.read_bytes())), file, {"format": "pt"})
    with pytest.raises(RiskcertError, match="would be random"):
        fit(kind(str(folder)))


@BOTH
@pytest.mark.parametrize(("head", "labels"), [("ForMaskedLM", 2), ("ForSequenceClassification", 3)])
def test_a_pooler_and_a_new_head_need_no_weights(kind, head, labels, folder):
    write_model(folder, "Bert", head=head, vocab_size=len(WORDS) + 2, num_labels=labels, **SIZES)
    assert fit(kind(str(folder))).predict([TEXT]).shape == (1,)


def test_a_tokenizers_merge_codes_are_pinned(folder, tmp_path):
    (folder / "tokenizer.json").unlink()
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PhobertTokenizer"})
    (folder / "vocab.txt").write_text("a 1\nab 1\nb 1\na@@ 1\n")
    (folder / "bpe.codes").write_text("a b</w> 1\n")
    before = embed(TextLearner(str(folder)), ["ab"])
    save(fit(TextLearner(str(folder))), tmp_path / "m.riskcert")
    (folder / "bpe.codes").write_text("x y</w> 10\n")
    assert not np.array_equal(embed(TextLearner(str(folder)), ["ab"]), before)
    with pytest.raises(RiskcertError, match="not those that the model was certified with"):
        load(tmp_path / "m.riskcert")


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ({"pooling_mode_max_tokens": True}, lambda states: np.concatenate([states.max(0), states.mean(0)])),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
        ({"pooling_mode": "weightedmean"}, lambda states: np.arange(1, 6) @ states),
        ({"pooling_mode": ["mean_sqrt_len_tokens", "cls"]}, lambda states: np.r_[states.sum(0) / 5**0.5, states[0]]),
    ],
)
def test_sentence_pooling(folder, pooling, expected):
    write_sentence_files(folder, pooling, "Normalize")
    assert_direction(TextLearner(str(folder)), expected(states := states_of(folder, TEXT)))
    assert_direction(TextLearner(str(folder), pooling="mean"), states.mean(0))


def test_sentence_length_case_prompt_and_dense_layer(folder):
    write_sentence_files(folder, {"include_prompt": False}, "Dense")
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 5, "do_lower_case": True})
    write_json(folder / "config_sentence_transformers.json", {"prompts": {"p": "a a a "}, "default_prompt_name": "p"})
    write_json(folder / "2_Dense/config.json", {"activation_function": "torch.nn.modules.activation.Tanh"})
    weight = np.random.default_rng(0).normal(size=(3, 16)).astype(np.float32) / 4
    safetensors.numpy.save_file({"linear.weight": weight}, folder / "2_Dense/model.safetensors")
    # The library takes a prompt's last token to be the tokenizer's closing one, and so pools from there.
    expected = np.tanh(weight @ states_of(folder, "a a a the good")[2:].mean(0))
    assert_direction(TextLearner(str(folder)), expected, TEXT.upper())
    (folder / "2_Dense/model.safetensors").unlink()
    with pytest.raises(RiskcertError, match="Set pooling"):
        embed(TextLearner(str(folder)), [TEXT])


def test_a_format_1_archive_keeps_its_digest_and_its_prefix(folder):
    folder = folder.rename(folder.with_name("E5-small"))
    learner = TextLearner(str(folder), pooling="mean", max_tokens=512)
    sentence, environment = learner.assumptions(), learner.environment()
    del environment[pretrained.ALL_FILES_PIN]
    write_sentence_files(folder, {"pooling_mode": "cls"})
    with learner.session(environment):
        vectors = learner.prepare(np.array([TEXT], dtype=object))
    assert learner.assumptions() == sentence
    np.testing.assert_array_equal(vectors, embed(learner.set_params(prefix=""), [TEXT]))


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        *((name, "query: ") for name in ("E5-small", "my_e5_base", "models--x--e5-small/snapshots/0a1b")),
        *((name, "") for name in ("large5", "e5/other", "e5-large-instruct")),
    ],
)
def test_e5_models_get_their_prefix(folder, name, prefix):
    copy = str(shutil.copytree(folder, folder.parent / name))
    np.testing.assert_array_equal(embed(TextLearner(copy), [TEXT]), embed(TextLearner(copy, prefix=prefix), [TEXT]))


@BOTH
@pytest.mark.filterwarnings("ignore:The rows take very few different values")
@pytest.mark.parametrize("family", ["Roberta", "MPNet"])
def test_long_texts_are_cut_to_the_positions_after_the_padding_row(kind, family, tmp_path):
    model = fit(kind(write_encoder(tmp_path / "encoder", 0, family)), "good " * 30)
    nine, ten, eleven = model.fitted_.runtime.prepare(np.array(["good " * n for n in (9, 10, 11)], dtype=object))
    assert np.array_equal(ten, eleven) and not np.array_equal(nine, ten)


def test_a_revision_may_have_slashes_and_an_earlier_download_is_completed(folder, monkeypatch):
    asked = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **given: asked.append(given) or folder)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    name = "owner/e5-small@refs/pr/1"
    np.testing.assert_array_equal(embed(TextLearner(name), [TEXT]), embed(TextLearner(name, prefix="query: "), [TEXT]))
    monkeypatch.setattr(hub, "FILES", (*hub.FILES, "new.json"))
    pretrained.find(name, download=True)
    assert [given["revision"] for given in asked] == ["refs/pr/1", folder.name]
    with pytest.raises(RiskcertError, match="not a model's name"):
        pretrained.find("owner/model@refs/../../x", download=True)


def test_plain_cuda_is_the_current_device(monkeypatch):
    for name, value in {"device_count": 4, "current_device": 2, "is_available": True}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    assert [runtime.choose_device(name).index for name in ("cuda", "auto", "cuda:0")] == [2, 2, 0]
