import pytest

from credax.plumbing import progress


@pytest.mark.parametrize("seconds", [-1.0, 1e9])
def test_a_log_states_the_final_count_once(seconds, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LOG_SECONDS", seconds)
    with progress.Progress("Deciding", 5) as shown:
        shown.advance(5)
    assert capsys.readouterr().err.count("Deciding 5/5") == 1
