import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from detkit.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("DETKIT_TEST_DATA", ROOT.parent / "shared")).resolve()
ABSENT = "the real test data is absent: set DETKIT_TEST_DATA"
IS_EXPECTED = SHARED.exists() or "DETKIT_TEST_DATA" in os.environ


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Data that was moved or renamed must not turn its tests off unnoticed."""
    report = yield
    if IS_EXPECTED and report.skipped and ABSENT in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"{SHARED} lacks the data for this test"
    return report


@pytest.fixture
def shared():
    if not (SHARED / "corpus").is_dir():
        pytest.skip(ABSENT)
    return SHARED


def shared_cases(name):
    """The entries of a JSON file of cases, as parameters."""
    path = SHARED / name
    if not path.exists():
        return [pytest.param(None, None, marks=pytest.mark.skip(reason=ABSENT))]
    return [pytest.param(key, case, id=key) for key, case in json.loads(path.read_text()).items()]


class Outcome:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        assert (self.status, self.out) == (2, "")
        return self.err


@pytest.fixture
def cli(capsys):
    """Run the `detkit` command in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Work in an empty folder."""
    monkeypatch.chdir(tmp_path)
