import json

import numpy as np
import pytest
from encoders import SIZES, embed, processor_of, torch, transformers, write_encoder, write_model, write_vision_encoder
from PIL import Image
from soundness import assert_round_trip

from riskcert import ImageLearner, P2LClassifier, P2LRegressor, RiskcertError, load, save
from riskcert.io.image_rows import Frame
from riskcert.learners.neural import pretrained

Y = np.arange(90) % 3
X = (np.random.default_rng(0).integers(100, size=(90, 12, 18, 3)) + 150 * np.eye(3)[Y][:, None, None]).astype(np.uint8)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return write_vision_encoder(tmp_path_factory.mktemp("encoder"))


def assert_is_the_models_own(folder, pooled):
    pixels = processor_of(folder)(Image.fromarray(X[0]), return_tensors="pt")["pixel_values"]
    expected = pooled(transformers.AutoModel.from_pretrained(folder), pixels).detach().flatten()
    np.testing.assert_allclose(embed(ImageLearner(folder), X[:1])[0], expected / expected.norm(), atol=1e-5)


def test_each_kind_of_encoder_gives_its_own_summary(encoder, tmp_path):
    assert_is_the_models_own(encoder, lambda model, pixels: model(pixels).pooler_output)
    # A classifier's files hold no pooler, which would be random.
    vit = write_vision_encoder(
        tmp_path / "vit", kind="ViT", head="ForImageClassification", image_processor_type="ViTImageProcessor", size=16
    )
    assert_is_the_models_own(vit, lambda model, pixels: model(pixels).last_hidden_state[0, 0])
    resnet, clip = (write_vision_encoder(tmp_path / name) for name in ("resnet", "clip"))
    write_model(resnet, "ResNet", embedding_size=4, hidden_sizes=[8], depths=[1])
    assert_is_the_models_own(resnet, lambda model, pixels: model(pixels).pooler_output)
    text = SIZES | {"vocab_size": 4, "bos_token_id": 0, "eos_token_id": 2}
    write_model(clip, "CLIP", text_config=text, vision_config=SIZES | {"image_size": 16, "patch_size": 8})
    assert_is_the_models_own(clip, lambda model, pixels: model.vision_model(pixels).pooler_output)


def test_an_embedding_depends_on_its_pixels_alone(encoder):
    learner, threads = ImageLearner(encoder, cache=False), torch.get_num_threads()
    alone = np.concatenate([embed(learner, image[None]) for image in X[:6]])
    opaque = np.concatenate([X[:6], np.full((6, 12, 18, 1), 255, np.uint8)], axis=3)
    torch.set_num_threads(3)
    try:
        for same in (X[:6], X[:6] / 255, X[:6].astype(int), X[:6].transpose(0, 3, 1, 2), opaque):
            np.testing.assert_array_equal(embed(learner, same), alone)
    finally:
        torch.set_num_threads(threads)
    np.testing.assert_array_equal(embed(learner, X[:2, :, :, 0]), embed(learner, X[:2, :, :, [0, 0, 0]]))


def test_the_cache_tells_apart_the_same_bytes_in_another_shape(encoder):
    learner = ImageLearner(encoder)
    assert not np.array_equal(embed(learner, X[:1]), embed(learner, X[:1].reshape(1, 18, 12, 3)))


@pytest.mark.parametrize("prior", [0, 0.4])
def test_it_learns_loads_and_verifies(encoder, prior, tmp_path):
    model = P2LClassifier(ImageLearner(encoder), prior_fraction=prior).fit(X, Y)
    assert model.certificate_.bound < 0.3
    assert any("neither trained nor chosen" in sentence for sentence in model.certificate_.assumptions)
    assert_round_trip(model, X, Y, tmp_path)


def test_a_real_target_is_learnt(encoder):
    assert P2LRegressor(ImageLearner(encoder), target_range=(0, 2), max_steps=0).fit(X, 1.0 * Y).score(X, Y) > 0.9


def test_the_preprocessing_is_pinned(tmp_path):
    folder, file = write_vision_encoder(tmp_path / "encoder"), tmp_path / "encoder" / "preprocessor_config.json"
    save(P2LClassifier(ImageLearner(folder), max_steps=0).fit(X, Y), tmp_path / "m.riskcert")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"image_mean": [0, 0, 0]}))
    with pytest.raises(RiskcertError, match="not those that the model was certified with"):
        load(tmp_path / "m.riskcert")


def test_what_is_no_image_or_no_fixed_encoder_is_named(encoder, tmp_path):
    for folder, rows, message in (
        (encoder, X.reshape(90, -1), "needs images"),
        (encoder, X - 0.5, "floats from 0 to 1"),
        (encoder, X * np.nan, "floats from 0 to 1"),
        (write_encoder(tmp_path / "text", 0), X, "preprocessor_config.json"),
        (write_vision_encoder(tmp_path / "masked", kind="ViTMAE"), X, "at random"),
    ):
        with pytest.raises(RiskcertError, match=message):
            embed(ImageLearner(folder), rows)


def test_the_default_encoder_tells_a_temple_from_a_flower():
    from sklearn.datasets import load_sample_images

    try:
        pretrained.find(ImageLearner().encoder)
    except RiskcertError:
        pytest.skip("the encoder cannot be downloaded")
    assert Frame.of_encoder(ImageLearner().encoder) == Frame(256, 256, crop=True, resample=3)  # archives rest on it
    temple, flower = load_sample_images().images
    crops = [
        photo[top : top + 300, left : left + 300] for photo in (temple, flower) for top, left in ((40, 90), (99, 160))
    ]
    likeness = (vectors := embed(ImageLearner(), crops)) @ vectors.T
    assert min(likeness[0, 1], likeness[2, 3]) > 0.7 > 0.3 > likeness[:2, 2:].max()
