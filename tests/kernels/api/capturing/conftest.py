import pytest
from host_code import Host


@pytest.fixture
def host():
    return Host()
