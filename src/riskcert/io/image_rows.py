"""Photographs of any size and shape, read one at a time into rows of the one shape that a vision encoder starts from.

The rows lie in a temporary file that is mapped as an array, so each image is decoded once and none need stay in memory.
"""

import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from riskcert.errors import RiskcertError
from riskcert.io.sources import Dataset, ReadOptions, idx, images
from riskcert.io.sources.arrays import array_dataset, array_like, carried_test_set
from riskcert.io.sources.image_folders import Listing, is_image, read_folder
from riskcert.io.sources.raw import RawArrays
from riskcert.io.sources.read import _naming
from riskcert.io.sources.record import check_reading
from riskcert.io.sources.rules import ReadingRules, recorded_rules
from riskcert.io.sources.wording import counted
from riskcert.learners.neural.hub import IMAGE_ENCODER

_LONGEST_SIDE = 2048
# Square, wide and tall, with odd and even margins to crop.
_TEST_SHAPES = ((61, 290), (203, 150), (37, 37), (97, 131), (90, 11))
_NO_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class Frame:
    """The size that an encoder's preprocessing first scales an image to, so that doing it again changes nothing."""

    width: int
    height: int
    crop: bool  # keep the proportions and cut off the ends, rather than stretch
    resample: int  # Pillow's number for the filter

    def __post_init__(self) -> None:
        sides = all(type(side) is int and 1 <= side <= _LONGEST_SIDE for side in (self.width, self.height))
        if not (sides and type(self.crop) is bool and type(self.resample) is int and 0 <= self.resample <= 5):
            raise RiskcertError(f"Images cannot be scaled to {self!r:.120}. A side may have up to 2,048 pixels.")

    @classmethod
    def of_encoder(cls, encoder: str) -> Self:
        """The frame after which the encoder's own processor gives the same pixels as it does for the whole image.

        The processor's settings only suggest frames, since each kind of processor reads them in its own way. It
        decides among them itself, on images of noise, where a shift of even one pixel shows.
        """
        from riskcert.learners.neural import pretrained, runtime
        from riskcert.learners.neural.image import ImageEmbedder

        embedder = ImageEmbedder(pretrained.find(encoder, download=True), runtime.CPU)
        noise = [np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8) for shape in _TEST_SHAPES]
        for frame in cls._suggested_by(embedder.processor):
            pairs = ((embedder.inputs(image), embedder.inputs(frame.fitted(image))) for image in noise)
            if all(_same_pixels(whole.numpy(), framed.numpy()) for whole, framed in pairs):
                return frame
        raise RiskcertError(
            f"The image processor of {encoder} does not scale and crop all images to one size, so a folder cannot be "
            "read as the encoder would see it. Give --image-size WIDTH HEIGHT (in Python, use read_dataset with "
            "ReadOptions(image_size=...)) to stretch every image to one size first, or use another encoder."
        )

    @classmethod
    def _suggested_by(cls, processor: Any) -> Iterator[Self]:
        size, resample = getattr(processor, "size", None) or {}, getattr(processor, "resample", None)
        resample = int(Image.Resampling.BILINEAR if resample is None else resample)
        sides = [size.get("shortest_edge") or size.get(side) or 0 for side in ("width", "height")]
        # Some processors scale past their stated size, and then keep only this share of each side. LeViT's is 7/8.
        for kept_share in (getattr(processor, "crop_pct", None) or 1, 1, 7 / 8):
            width, height = (int(side / kept_share) for side in sides)
            if all(1 <= side <= _LONGEST_SIDE for side in (width, height)):
                yield from (cls(width, height, crop, resample) for crop in (True, False))

    @classmethod
    def of_reading(cls, reading: Mapping[str, Any]) -> Self:
        try:
            return cls(**reading["frame"])
        except TypeError:
            raise RiskcertError(
                "The record of how the data were read has a bad 'frame'. Fit the model again."
            ) from None

    def fitted(self, pixels: np.ndarray) -> np.ndarray:
        image, (height, width) = Image.fromarray(pixels), pixels.shape[:2]
        box = (0.0, 0.0, float(width), float(height))
        if self.crop:
            # The middle of the scaled image, taken without making the rest, which for a long strip would be huge.
            scaled = [max(self.width, self.width * width // height), max(self.height, self.height * height // width)]
            left, top = (scaled[0] - self.width) // 2, (scaled[1] - self.height) // 2
            box = (
                left * width / scaled[0], top * height / scaled[1],
                (left + self.width) * width / scaled[0], (top + self.height) * height / scaled[1],
            )  # fmt: skip
        return np.asarray(image.resize((self.width, self.height), Image.Resampling(self.resample), box))


def _same_pixels(whole: np.ndarray, framed: np.ndarray) -> bool:
    """Scaling only the middle of an image rounds a few pixels differently. A shift changes all of them."""
    return whole.shape == framed.shape and np.abs(whole - framed).mean() <= 0.03 * whole.std()


def read_photographs(
    path: str | os.PathLike[str], encoder: str = IMAGE_ENCODER, options: ReadOptions = _NO_OPTIONS
) -> Dataset:
    """Read a folder of images of any size and shape for `ImageLearner`.

    Parameters
    ----------
    path : str or path
        One subfolder of images for each class, perhaps within `train` and `test`; or images without labels; or one.
    encoder : str, default "facebook/dinov2-small"
        The learner's encoder, whose own files say how to scale and crop.
    options : ReadOptions, optional
        Its `classes` and `label_map` apply.

    Returns
    -------
    Dataset
        `X` is uint8 of shape (images, height, width, 3), kept in a temporary file. `y` holds the subfolders' names, or
        is None, and `files` names each row's image.

    Raises
    ------
    RiskcertError
        If there are no images, one is damaged, or the encoder does not scale all images to one size.

    Examples
    --------
    >>> photographs = read_photographs("animals")  # doctest: +SKIP
    >>> P2LClassifier(ImageLearner()).fit(photographs.X, photographs.y)  # doctest: +SKIP
    """
    frame = Frame.of_encoder(encoder)
    with _naming(path):
        raw = _read(Path(path), frame, None, options.rules)
        dataset = Dataset(raw.X, None, None, "images", tuple(raw.notes), files=raw.files)
        dataset = dataset if raw.y is None else array_dataset(raw, options)
    return replace(dataset, reading=dataset.reading | {"frame": asdict(frame)})


def read_photographs_like(
    path: str | os.PathLike[str], reading: Mapping[str, Any], options: ReadOptions, *, labelled: bool
) -> Dataset:
    """Other images, as `reading` records that the first were read. The encoder is not needed."""
    record, frame = check_reading(reading), Frame.of_reading(reading)
    labels = {"classes": record["classes"] or options.classes, "missing": record["missing"]}
    label_map = [*map(tuple, record["label_map"]), *options.label_map]
    options = replace(options, rules=recorded_rules(record), label_map=label_map, **labels)
    with _naming(path):
        raw = _read(Path(path), frame, record.get("bits") or 16, options.rules, with_test=labelled)
        dataset = array_like(raw, record, options, labelled=labelled)
        return replace(dataset, test=carried_test_set(raw.test, record, options)) if raw.test else dataset


def holds_image_files(path: str | os.PathLike[str]) -> bool:
    """Whether this is an image, or any folder but one of IDX files."""
    with _naming(path):
        path = Path(path)
        return not idx.idx_sets(path) if path.is_dir() else is_image(path)


def _read(path: Path, frame: Frame, bits: int | None, rules: ReadingRules, *, with_test: bool = True) -> RawArrays:
    def load(listing: Listing, training: RawArrays | None) -> RawArrays:
        return _load(listing, frame, (training.bits or 16) if training else bits, rules)

    return read_folder(path, rules, load, with_test=with_test)


def _load(listing: Listing, frame: Frame, bits: int | None, rules: ReadingRules) -> RawArrays:
    from riskcert.learners.neural.embedding import slow_progress_bar

    files = (*listing.images.values(),)
    if not files:
        raise RiskcertError("It holds no images. Put them in one subfolder for each class.")
    y, survey = listing.labels(), images.Survey.of(listing, bits, rules)
    with tempfile.TemporaryFile(prefix="riskcert-") as rows, slow_progress_bar("Reading", len(files), "image") as bar:
        for pixels in map(frame.fitted, images.decoded(listing, None, True, survey.bits, rules)):
            try:
                rows.write(pixels.tobytes())
                rows.flush()
            except OSError as error:
                raise RiskcertError(
                    f"The scaled images need {len(files) * pixels.size >> 20:,} MiB in {tempfile.gettempdir()}: "
                    f"{error.strerror}. Set TMPDIR to a folder with room."
                ) from None
            bar.update()
        # As a plain array it is embedded once; an np.memmap is taken to be too large for that, and redone at each step.
        X = np.asarray(np.memmap(rows, np.uint8, "c", shape=(len(files), frame.height, frame.width, 3)))
    how = "Scaled and cropped" if frame.crop else "Scaled"
    scaled = f"{how} {counted(len(X), 'image')} to {frame.width} x {frame.height} pixels, as the encoder asks."
    notes, bits = [*survey.notes, scaled, *listing.notes()], None if survey.bits == 16 else survey.bits
    return RawArrays(X, y, {"format": "images"}, notes=notes, files=files, bits=bits)
