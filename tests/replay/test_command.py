import json
import random
from pathlib import Path

import pytest
from click.testing import CliRunner

from moorage.cli.app import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "spot-trace.csv"


def simulate(*arguments):
    return CliRunner().invoke(main, ["keep", "simulate", *map(str, arguments)])


@pytest.mark.parametrize("seed", range(12))
def test_the_figures_follow_from_the_pools_and_the_trace(tmp_path, seed):
    chance, start, end = random.Random(seed), 500, 3500
    counts, rows = {zone: [] for zone in "abc"}, ["time,zone,nodes"]
    for second in range(start, end):
        for zone, seen in counts.items():
            changes = not seen or chance.random() < 0.02
            seen.append(chance.randrange(4) if changes else seen[-1])
            rows += [f"{second},{zone},{seen[-1]}"] * changes
    (tmp_path / "t.csv").write_text("\n".join([*rows, f"{end},a,0"]))
    delay, heal = chance.choice([0, 5, 20]), chance.choice(["0", "3s", "60s", "false"])
    settings = f"--delay {delay}s --heal {heal} --return 60s --trial {seed % 3 * 15}s --nodes 2"

    result = json.loads(simulate(tmp_path / "t.csv", *settings.split(), "--json").stdout)

    served, billed = set(), 0
    for pool in result["pools"]:
        life = range(int(pool["requested"]), int(pool["ended"]))
        assert start <= life.start < life.stop <= end
        if pool["capacity"] == "spot":
            assert all(counts[pool["zone"]][second - start] >= 2 for second in life)
        assert pool["ready"] == (life.start + delay if len(life) > delay else None)
        served.update(life[delay:])
        billed += len(life) * (0.4 if pool["capacity"] == "spot" else 1)
    assert result["availability"] == pytest.approx(len(served) / (end - start))
    assert result["cost"] == pytest.approx(billed / (end - start))


def test_the_example_is_compared_and_drawn(tmp_path):
    result = simulate(EXAMPLE, "--nodes", 2, "--return", "2h", "--plot", tmp_path / "p.svg")

    assert result.exit_code == 0, result.output
    for words in ("3 heals and 1 return", "staying put", "on-demand", "best in hindsight"):
        assert words in result.stdout
    assert "us-central1-c spot" in (tmp_path / "p.svg").read_text()


def test_a_pool_larger_than_any_zone_is_pointed_out():
    assert "No zone ever has 9 spot nodes" in simulate(EXAMPLE, "--nodes", 9).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([EXAMPLE, "--delay", "5"], "--delay: "),
        ([EXAMPLE, "--delay", "2d"], "no pool would be ready"),
        ([EXAMPLE, "--heal", "never"], "--heal: "),
        ([EXAMPLE, "--return", "0"], "--return is too short"),
        ([EXAMPLE, "--spot-price", "nan"], "between 0 and 1"),
        ([EXAMPLE, "--nodes", "0"], "--nodes"),
        (["absent.csv"], "absent.csv: No such file"),
    ],
)
def test_bad_input(arguments, message):
    result = simulate(*arguments)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output
