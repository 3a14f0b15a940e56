import pytest


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """So that tests neither share results nor wait for each other's locks."""
    monkeypatch.setenv("FUSION_EXPLORER_CACHE", str(tmp_path / "cache"))
