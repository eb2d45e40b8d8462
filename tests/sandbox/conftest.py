import pytest

from tests.support.trials import require_layer, tried


@pytest.fixture
def temp(tmp_path):
    (tmp_path / "temp").mkdir()
    return tmp_path.resolve() / "temp"


@pytest.fixture
def outside(tmp_path):
    """A folder that has no overlay."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/kept").write_text("kept")
    return tmp_path.resolve() / "outside"


@pytest.fixture
def attempt(project, home, temp):
    require_layer()
    return lambda command: tried(command, [project, home, temp], lambda p: p.endswith("/.env"))
