import pytest


@pytest.fixture
def write(tmp_path):
    """Write a text as it is, and return its path."""

    def write(text, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write
