import pytest


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file whose name says nothing of its format."""

    def write(content, name="input"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
