import pytest

from fastrl.cli.main import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run `fastrl` in a scratch folder. Returns standard output, or standard error if a failure is expected."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        assert len(err.splitlines()) == (status != 0)
        return err if status else out

    return run
