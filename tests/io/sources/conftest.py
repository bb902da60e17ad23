import pytest

from riskcert.io.sources import ReadOptions, read_dataset


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    return lambda content, **options: read_dataset(save(content), ReadOptions(**options))
