import subprocess
import sys

from moorage.stackfile.importers import convert
from tests.spec.samples import ACK


def run(*arguments, given):
    command = [sys.executable, "-c", "from moorage.cli import main; main()", "import", *arguments]
    return subprocess.run(command, input=given, capture_output=True, text=True)


def test_only_the_stack_file_goes_to_standard_output():
    done = run(str(ACK), "--name", "docs", "--adopt", given="")
    converted = convert([ACK], name="docs", adopt=True)
    assert (done.returncode, done.stdout) == (0, converted.text)
    assert "not carried over" in done.stderr
    assert converted.handover in done.stderr


def test_bad_input_prints_no_file():
    done = run("-", "--name", "docs", given="resources:\n- {name: c, type: c.jinja}\n")
    assert (done.returncode, done.stdout) == (2, "")
    assert "<stdin>:2:" in done.stderr
