import pytest


@pytest.fixture(scope="session", autouse=True)
def own_roofs(tmp_path_factory):
    """Roofs that are measured again beside other tests must not replace the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_EXPLORER_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
