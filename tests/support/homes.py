"""Several MOORAGE_HOMEs on one simulated cloud, used as people use them."""

import contextlib
import json

from moorage.sim import Scenario
from tests.support.cli import Cli


class Home(Cli):
    def give(self, command, target, *flags, status=0):
        """Run a command on a stack or a stack's name, and give its JSON."""
        word = target if isinstance(target, str) else self.write(target)
        result = self.run(command, word, *flags, "--json")
        assert result.returncode == status, result.stdout + result.stderr
        return json.loads(result.stdout)

    def begin(self, document):
        return self.start("up", self.write(document, "begun.json"), "--json")

    def lose(self):
        """Kill all that runs here. No test may use this home again."""
        self.__exit__()


@contextlib.contextmanager
def homes(folder, sim, **environ):
    """Gives a function that makes one more home."""
    with contextlib.ExitStack() as held:

        def another():
            own = folder / f"home-{len(list(folder.glob('home-*')))}"
            own.mkdir()
            return held.enter_context(Home(own, sim, **environ))

        yield another


def sell_out(sim, rules):
    sim.scenario.stock = Scenario(stock=rules).stock


def running(sim, kind="*"):
    """The GPUs of each live resource that has any, by name."""
    return {each.name: each.gpus for each in sim.ledger.live(kind) if each.gpus}


def deletes(sim):
    names = [call.name for call in sim.ledger.writes()]
    return [name for name in names if "delete" in name.lower() and not name.endswith("Tags")]
