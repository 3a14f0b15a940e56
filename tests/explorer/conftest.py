import pytest

from fusion_explorer.background.worker import shared_worker
from fusion_explorer.state.session import Session


@pytest.fixture(scope="session", autouse=True)
def own_roofs(tmp_path_factory):
    """Roofs that are measured again beside other tests must not replace the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_EXPLORER_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def close_explorers(monkeypatch):
    """Closes what a test opened, even if it fails. The worker stays, since a new one takes seconds."""
    opened, start = [], Session.__init__

    def remembering(session, *args, **kwargs):
        start(session, *args, **kwargs)
        opened.append(session)

    monkeypatch.setattr(Session, "__init__", remembering)
    shared_worker()._kept_warm = True
    yield
    for session in opened:
        session.close()
