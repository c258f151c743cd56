"""Real signals, to a real process whose command is a stand-in that starts at once."""

import subprocess
import sys
from pathlib import Path

import pytest

from candor_registry.workflows import evaluate as workflow

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

SCRIPT = """
import signal, time
from candor_registry.cli import main, signals

signal.signal(signal.SIGINT, signal.default_int_handler)
signals._SECONDS_TO_CLEAN_UP = {seconds}

@main.cli.command()
def work():
    try:
        signal.raise_signal(signal.{name})
        time.sleep(60)
    except KeyboardInterrupt:
        {reaction}

main.main()
"""
CASES = {
    "Ctrl-C": ("SIGINT", 60, "print('saved'); raise"),
    "cancelled job": ("SIGTERM", 60, "print('saved'); raise"),
    "second Ctrl-C": ("SIGINT", 60, "signal.raise_signal(signal.SIGINT); print('went on')"),
    "swallowed": ("SIGTERM", 0.2, "time.sleep(60); print('went on')"),
    "inside exec": ("SIGTERM", 60, "exec('raise KeyboardInterrupt')"),
    "taken for wrong input": ("SIGINT", 60, "return 2"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_signal_ends_with_code_3(case):
    name, seconds, reaction = CASES[case]
    Path("stand_in.py").write_text(SCRIPT.format(name=name, seconds=seconds, reaction=reaction))

    done = subprocess.run(
        [sys.executable, "-m", "stand_in", "work"], capture_output=True, text=True
    )

    assert done.returncode == 3
    assert done.stdout == ("saved\n" if "saved" in reaction else "")
    assert "Traceback" not in done.stderr
    assert "Interrupted" in done.stderr or "return" in reaction


def test_ctrl_c_still_gives_json(cli, study, encoders, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    study.configure(model=None)
    monkeypatch.setattr(workflow, "score_source", interrupt)

    result = cli("evaluate", encoders.sharp, "--json", "-", expect=3).json

    assert (result["verdict"], result["error"]["message"][:11]) == ("error", "Interrupted")
