import pytest

from tests.job.spy import Spy
from wych.models.catalogue import CATALOGUE, Entry


@pytest.fixture(scope="package", autouse=True)
def _spy_in_catalogue():
    CATALOGUE["spy"] = Entry("", "", f"{Spy.__module__}:Spy")
    yield
    del CATALOGUE["spy"]
