import pytest

from tables.reading import read


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(content, *arguments, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, *arguments, **options)

    return write_and_read
