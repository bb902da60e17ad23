"""A folder of photographs gives the rows from which the encoder's own preprocessing goes on."""

import tracemalloc

import numpy as np
import pytest
from encoders import processor_of, write_vision_encoder
from PIL import Image

from riskcert import RiskcertError
from riskcert.cli.main import main
from riskcert.io.image_rows import read_photographs, read_photographs_like
from riskcert.io.sources import ReadOptions, read_dataset

SHAPES = [(40, 40), (31, 77), (90, 23), (7, 5), (3, 200), (20, 20)]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return write_vision_encoder(tmp_path_factory.mktemp("encoder"))


def write_photographs(folder, shapes, seed=0):
    generator = np.random.default_rng(seed)
    for at, shape in enumerate(shapes):
        (path := folder / ("red", "green")[at % 2] / f"{at:03}.png").parent.mkdir(parents=True, exist_ok=True)
        pixels = generator.integers(100, size=(*shape, 3)) + 150 * np.eye(3)[at % 2]
        Image.fromarray(pixels.astype(np.uint8)).save(path, compress_level=0)
    return folder


@pytest.mark.parametrize(
    "preprocessing",
    [
        {},
        {"image_processor_type": "ViTImageProcessor", "size": {"height": 16, "width": 24}},
        {"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 14}, "crop_pct": 0.875},
        {"image_processor_type": "LevitImageProcessor", "size": {"shortest_edge": 14}, "crop_size": 14},
        {"image_processor_type": "DeiTImageProcessor", "size": {"height": 20, "width": 20}, "crop_size": 16},
    ],
)
def test_a_row_is_preprocessed_as_its_whole_image_would_be(preprocessing, tmp_path):
    encoder = write_vision_encoder(tmp_path / "encoder", **preprocessing)
    folder, processor = write_photographs(tmp_path / "photos", SHAPES), processor_of(encoder)
    dataset = read_photographs(folder, encoder)
    for row, name in zip(dataset.X, dataset.files, strict=True):
        pair = [Image.fromarray(row), Image.fromarray(np.asarray(Image.open(folder / name)))]
        ours, theirs = processor(pair, do_rescale=False, do_normalize=False)["pixel_values"]
        np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), atol=1)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Bit", {"size": {"shortest_edge": 20}, "crop_size": 16, "do_resize": False}),
        ("Bit", {"size": {"shortest_edge": 20}, "do_center_crop": False}),
        ("ViT", {"size": 16, "do_resize": False}),
        ("DPT", {"size": 16, "keep_aspect_ratio": True}),
        ("Donut", {"size": {"height": 24, "width": 16}}),
    ],
)
def test_a_processor_that_would_see_other_pixels_is_refused_with_a_remedy(kind, settings, tmp_path, capsys):
    encoder = write_vision_encoder(tmp_path / "encoder", image_processor_type=f"{kind}ImageProcessor", **settings)
    folder = write_photographs(tmp_path / "photos", SHAPES * 2)
    fit = ["fit", str(folder), "--learner", "image", "--param", f"estimator__encoder={encoder}"]
    assert main(fit) == 2
    assert "to one size" in capsys.readouterr().err
    assert main([*fit, "--image-size", "16", "16"]) == 0


def test_the_listing_and_the_pixels_are_the_ordinary_readers(encoder, tmp_path):
    folder = write_photographs(tmp_path / "all" / "train", [(20, 20)] * 4).parent
    write_photographs(folder / "val", [(20, 20)] * 2, seed=1)
    (folder / "train" / "red" / "notes.txt").write_text("no image")
    Image.fromarray(np.full((20, 20), 4000, np.uint16)).save(folder / "train" / "red" / "deep.png")
    options = ReadOptions(label_map=[("red", "rouge")])
    usual, ours = read_dataset(folder, options), read_photographs(folder, encoder, options)
    assert set(usual.notes) < set(ours.notes) and usual.reading.items() < ours.reading.items()
    for dataset in (ours, read_photographs_like(folder, ours.reading, ReadOptions(), labelled=True)):
        for first, second in ((usual, dataset), (usual.test, dataset.test)):
            assert (first.files, first.y.tolist()) == (second.files, second.y.tolist())
            np.testing.assert_array_equal(first.X, second.X)


def test_the_rows_are_not_held_in_memory(tmp_path):
    encoder = write_vision_encoder(tmp_path / "encoder", image_processor_type="ViTImageProcessor", size=128)
    folder = write_photographs(tmp_path / "photos", [(9, 9)] * 100)
    reading = read_photographs(folder, encoder).reading
    tracemalloc.start()
    try:
        size = read_photographs_like(folder, reading, ReadOptions(), labelled=True).X.nbytes
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < size / 4


def test_bad_folders_and_records_are_named(encoder, tmp_path):
    folder = write_photographs(tmp_path / "photos", SHAPES)
    reading = read_photographs(folder, encoder).reading
    for frame in (None, {"width": 1}, reading["frame"] | {"width": 10**6}, reading["frame"] | {"resample": 9}):
        with pytest.raises(RiskcertError, match=r"bad 'frame'|cannot be scaled"):
            read_photographs_like(folder, reading | {"frame": frame}, ReadOptions(), labelled=True)
    for file, message in (("red/cut.jpg", r"red/cut\.jpg"), ("loose.png", "beside the class subfolders")):
        (folder / file).write_bytes(b"no image")
        with pytest.raises(RiskcertError, match=message):
            read_photographs(folder, encoder)
    with pytest.raises(RiskcertError, match="Check the path"):
        read_photographs(tmp_path / "absent", encoder)


def test_the_command_fits_predicts_and_verifies_on_folders_of_any_sizes(encoder, tmp_path, capsys):
    folder, out = write_photographs(tmp_path / "photos", SHAPES * 8), str(tmp_path / "m.riskcert")
    others = write_photographs(tmp_path / "others", [(50, 33), (12, 80)], seed=1)
    fit = ["fit", str(folder), "--learner", "image", "--param", f"estimator__encoder={encoder}"]
    assert main([*fit, "--test", str(others), "--out", out]) == 0
    assert "Scaled and cropped 48 images to 20 x 20" in capsys.readouterr().err
    assert main(["predict", out, str(others)]) == 0
    assert capsys.readouterr().out.split()[1:] == ["green/001.png,green", "red/000.png,red"]
    assert main(["predict", out, str(others / "red" / "000.png")]) == 0
    assert main(["verify", out, "--data", str(folder)]) == 0
    write_photographs(folder, SHAPES[:1], seed=2)
    assert main(["verify", out, "--data", str(folder)]) == 1
    assert main([*fit[:1], str(others / "red"), *fit[2:]]) == 2
    assert "no labels" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("shapes", "status", "suggested"), [(SHAPES, 2, True), ([(32, 32)], 0, True), ([(8, 8)], 0, False)]
)
def test_the_default_learner_suggests_this_one_for_photographs(shapes, status, suggested, tmp_path, capsys):
    assert main(["fit", str(write_photographs(tmp_path / "photos", shapes * 12))]) == status
    assert ("--learner image" in capsys.readouterr().err) == suggested
