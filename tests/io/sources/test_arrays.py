"""npz files, IDX folders and images."""

import gzip
import struct

import numpy as np
import pytest
from PIL import Image

from riskcert.errors import ImageSizeError, RiskcertError
from riskcert.io.sources import ReadOptions, read_dataset, read_like

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 4, 5), dtype=np.uint8)
LABELS = np.array([0, 0, 1, 1, 2, 2], np.uint8)


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


@pytest.fixture
def npz(tmp_path):
    def npz(**arrays):
        np.savez(tmp_path / "data.npz", **arrays)
        return tmp_path / "data.npz"

    return npz


@pytest.fixture
def pictures(tmp_path):
    for at, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (folder := tmp_path / "train" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{at}.{'PNG' if at else 'bmp'}")
    return tmp_path / "train"


def test_the_same_images_in_every_form(tmp_path, npz, pictures, save):
    (folder := tmp_path / "idx").mkdir()
    for prefix in ("train", "t10k"):
        (folder / f"{prefix}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(IMAGES)))
        (folder / f"{prefix}-labels.idx1-ubyte").write_bytes(idx(LABELS))
    options = ReadOptions(classes=["0", "2"])
    first = read_dataset(folder, options)
    flat = "".join(",".join(map(str, [*x.ravel(), y])) + "\n" for x, y in zip(IMAGES, LABELS, strict=True))
    for dataset in (
        first,
        first.test,
        read_dataset(pictures, options),
        read_dataset(folder / "t10k-images-idx3-ubyte.gz", options),
        read_dataset(npz(x_train=IMAGES[:, None].astype(int), y_train=LABELS[:, None] * 1.0), options),
        read_like(save(flat), first.reading, labelled=True),
    ):
        assert (dataset.kind, dataset.X.dtype, dataset.y.dtype) == ("images", np.uint8, np.int64)
        assert np.array_equal(dataset.X, IMAGES[LABELS != 1]) and dataset.y.tolist() == [0, 0, 2, 2]


def test_npz_with_a_test_set_and_groups(npz):
    X = np.arange(12, dtype=">f4").reshape(6, 2)
    path = npz(X=X, y=list("aabbcc"), X_test=X[:1], y_test=["a"], site=LABELS, other=[1])
    dataset = read_dataset(path, ReadOptions(group="site"))
    assert dataset.kind == "array" and dataset.X.dtype == np.float64 and np.array_equal(dataset.X, X)
    assert dataset.test.y.tolist() == ["a"] and dataset.groups.tolist() == LABELS.tolist()
    assert "Ignored the arrays 'other'" in dataset.notes[-1]


def test_a_table_saved_again_as_npz(npz, read):
    table = read("a,b,y\n1,2,0\n3,4,1\n")
    again = read_like(npz(X=[[1, 2], [3, 4]], y=[0, 1]), table.reading, labelled=True)
    assert again.X.equals(table.X) and again.y.tolist() == [0, 1]


def test_texts_in_an_npz_are_a_table(npz):
    dataset = read_dataset(npz(X=["good film", "bad film"], y=[1, 0]))
    assert dataset.X.rows() == [("good film",), ("bad film",)]
    assert read_like(npz(X=["fine"]), dataset.reading, labelled=False).X.rows() == [("fine",)]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": [1], "b": [2]}, "no array called X"),
        ({"X": [[1]]}, "no labels"),
        ({"X": [[1], [2]], "y": np.eye(2)}, "one-hot"),
        ({"X": [[1], [np.inf]], "y": [0, 1]}, "Row 2.*infinite"),
        ({"X": [[1], [2]], "y": [0, np.nan]}, "missing on row 2"),
        ({"X": [[1]], "y": [0], "X_test": [[1, 2]], "y_test": [0]}, "test set.*shape"),
    ],
)
def test_bad_npz(arrays, message, npz):
    with pytest.raises(RiskcertError, match=message):
        read_dataset(npz(**arrays))


def test_nothing_is_unpickled(npz, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    with pytest.raises(RiskcertError, match="pickled"):
        read_dataset(npz(X=np.array([Trap()]), y=[0]))
    assert not (tmp_path / "ran").exists()


def test_predicting_on_one_image_or_an_unlabelled_folder(pictures, tmp_path):
    reading = read_dataset(pictures).reading
    assert read_like(pictures / "1", reading, labelled=False).files == ("2.PNG", "3.PNG")
    Image.new("RGB", (50, 40), (90, 90, 90)).save(tmp_path / "big.png")
    one = read_like(tmp_path / "big.png", reading, labelled=False)
    assert one.X.shape == (1, 4, 5) and (one.X == 90).all() and "Scaled 1 image" in one.notes[0]
    with pytest.raises(RiskcertError, match="one subfolder"):
        read_dataset(pictures / "1")


def test_mixed_images(pictures):
    (pictures / "0" / "notes.txt").touch()
    (pictures / "0" / ".DS_Store").touch()
    Image.new("RGBA", (9, 9), (0, 0, 0, 0)).save(pictures / "2" / "clear.png")
    Image.fromarray(np.full((4, 5), 0x8000, np.uint16)).save(pictures / "2" / "deep.png")
    with pytest.raises(ImageSizeError, match=r"clear\.png' is 9 x 9.*--image-size"):
        read_dataset(pictures)
    dataset = read_dataset(pictures, ReadOptions(image_size=(5, 4)))
    assert dataset.X.shape == (8, 4, 5, 3) and (dataset.X[-2] == 255).all() and (dataset.X[-1] == 128).all()
    assert "Ignored 1 file" in dataset.notes[-1]
    (pictures / "1" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(RiskcertError, match=r"1/cut\.jpg"):
        read_dataset(pictures)


def test_train_and_test_folders_are_not_classes(pictures):
    (pictures.parent / "test").symlink_to(pictures)
    dataset = read_dataset(pictures.parent)
    assert dataset.y.tolist() == dataset.test.y.tolist() == LABELS.tolist()
