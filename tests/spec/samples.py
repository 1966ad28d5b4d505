from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
STACKS = sorted((ROOT / "examples").glob("*.yaml"))
STACK = ROOT / "examples/gpu-pool.yaml"
FOREIGN = sorted((ROOT / "examples/import").glob("*.yaml"))
ACK, DEPLOYMENT_MANAGER, OPERATOR = FOREIGN


def documents(path):
    """With no two places sharing an object, so that a test can change just one."""
    return [_unshared(each) for each in yaml.load_all(path.read_text(), yaml.CSafeLoader)]


def dumped(documents):
    return yaml.dump_all(documents, Dumper=yaml.CSafeDumper, sort_keys=False)


def walk(node, path=()):
    """The path and value of everything in it."""
    yield path, node
    if isinstance(node, dict | list):
        for part, item in node.items() if isinstance(node, dict) else enumerate(node):
            yield from walk(item, (*path, part))


def find(node, path):
    for part in path:
        node = node[part]
    return node


def _unshared(node):
    if isinstance(node, dict):
        return {name: _unshared(item) for name, item in node.items()}
    return [_unshared(item) for item in node] if isinstance(node, list) else node
