import numpy as np
import polars as pl
import pytest

from riskcert import ImageKernelLearner, RiskcertError


def letter(kind, top=8, left=10, size=16, side=40):
    image = np.zeros((side, side), dtype=np.uint8)
    thick = size // 4
    stem = left if kind == "L" else left + (size - thick) // 2
    bar = top + size - thick if kind == "L" else top
    image[top : top + size, stem : stem + thick] = image[bar : bar + thick, left : left + size] = 255
    return image


def features(images, **parameters):
    return ImageKernelLearner(**parameters).prepare(np.asarray(images))


@pytest.mark.parametrize("shape", [(28, 28), (8, 8), (1, 5), (50, 37, 3), (20, 20, 4), (3, 32, 32), (120, 160, 1)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_an_image_has_the_same_features_in_any_batch(shape, dtype):
    generator = np.random.default_rng(0)
    images = (generator.integers(256, size=(200, *shape)) * (generator.random((200, *shape)) < 0.2)).astype(dtype)
    images[0], images[1] = 0, 255
    together = features(images)
    assert np.linalg.norm(together, axis=1).max() < 2  # what exact float32 products need
    for rows in ([0], [1], [199], slice(5, 18), slice(0, 0)):
        np.testing.assert_array_equal(features(images[rows]), together[rows])


def test_alignment_removes_position_and_size_but_not_shape():
    images = [letter("L"), letter("L", top=12, left=3, size=24), letter("T")]
    aligned, plain = (
        np.linalg.norm(rows[1:] - rows[0], axis=1) for rows in (features(images, align=a) for a in (1, 0))
    )
    assert aligned[0] < 0.6 * aligned[1]
    assert aligned[0] < 0.5 * plain[0]


def test_a_photograph_is_not_warped():
    photo = np.random.default_rng(0).integers(256, size=(1, 28, 28), dtype=np.uint8)
    np.testing.assert_allclose(features(photo), features(photo, align=False), atol=1e-3)


def test_colour_counts_where_brightness_is_equal():
    red, green = features(np.eye(3, dtype=np.uint8)[:2, None, None] * np.full((2, 9, 9, 3), 255, dtype=np.uint8))
    assert np.linalg.norm(red - green) > 1


def test_flat_rows_frames_and_channel_orders_are_the_same_images():
    colour = np.random.default_rng(0).integers(256, size=(3, 10, 12, 3), dtype=np.uint8)
    np.testing.assert_array_equal(features(colour.transpose(0, 3, 1, 2)), features(colour))
    np.testing.assert_array_equal(features(colour.reshape(3, -1), image_shape=(10, 12, 3)), features(colour))
    grey = colour[:, :, :10, 0]
    np.testing.assert_array_equal(ImageKernelLearner().prepare(pl.DataFrame(grey.reshape(3, -1))), features(grey))


@pytest.mark.parametrize(
    ("X", "message"),
    [(np.zeros((2, 30)), "image_shape"), (np.full((2, 4), "a"), "holds text"), (np.full((2, 3, 3), np.nan), "NaN")],
)
def test_what_is_no_image_is_refused(X, message):
    with pytest.raises(RiskcertError, match=message):
        features(X)
