"""Tiny encoders with random weights, and texts whose true risk is known."""

import json

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
WORDS = ["good", "bad", "the", "a", "book", "film", "song"]
# Every text that can be drawn, so that a model's true risk is a finite sum.
TEXTS = np.array([f"{'the ' * length}{mood} {noun}" for mood in WORDS[:2] for noun in WORDS[4:] for length in range(3)])
CLEAN = np.array(["good" in text for text in TEXTS]).astype(int)


def draw(rows, seed, noise=0.0):
    generator = np.random.default_rng(seed)
    at = generator.integers(len(TEXTS), size=rows)
    return TEXTS[at].tolist(), CLEAN[at] ^ (generator.random(rows) < noise)


def write_encoder(folder, seed, kind="DistilBert"):
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(["[PAD]", "[UNK]", *WORDS])}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(folder)
    sizes = {"dim": 16, "hidden_dim": 16, "n_layers": 1, "n_heads": 2} if kind == "DistilBert" else SIZES
    return write_model(folder, kind, seed, vocab_size=len(WORDS) + 2, max_position_embeddings=12, **sizes)


def write_model(folder, kind, seed=0, head="Model", **settings):
    config = getattr(transformers, f"{kind}Config")(initializer_range=0.3, **settings)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        getattr(transformers, kind + head)(config).save_pretrained(folder)
    return str(folder)


def write_vision_encoder(folder, seed=0, kind="Dinov2", head="Model", **preprocessing):
    usual = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 20}, "resample": 3}
    usual |= {"crop_size": {"height": 16, "width": 16}}
    write_model(folder, kind, seed, head, image_size=16, patch_size=8, **SIZES)
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing or usual))
    return str(folder)


def processor_of(folder):
    return transformers.AutoImageProcessor.from_pretrained(folder)


def embed(learner, rows):
    with learner.session(learner.environment()):
        return learner.prepare(np.array(rows, dtype=object) if isinstance(rows[0], str) else np.asarray(rows))
