"""Read users' data files. The same values give the same arrays, whatever the format or dialect."""

from riskcert.io.sources.dataset import Dataset, ReadOptions
from riskcert.io.sources.labels import check_labels
from riskcert.io.sources.read import read_dataset, read_like
from riskcert.io.sources.record import reading_for_columns

__all__ = ["Dataset", "ReadOptions", "check_labels", "read_dataset", "read_like", "reading_for_columns"]
