"""Which machines hold which GPUs. It guides and warns; the cloud has the last word."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from moorage.model.references import REFERENCE
from moorage.stackfile.problems import Path, Problem
from moorage.stackfile.suggestions import choose_from, did_you_mean

CPU_MACHINE = "e2-standard-4"


@dataclass(frozen=True)
class Gpu:
    name: str
    machines: dict[str, int] = field(default_factory=dict)
    """Machines that come with it, and how many they hold. The first of a count is the default."""
    n1_cpus: dict[int, int] = field(default_factory=dict)
    """For each count that attaches to an n1 machine, the most vCPUs that it may have."""
    quota: str | None = None
    """Compute Engine's regional metric. Newer GPUs have none."""
    successor: str | None = None
    """Set once it is retired."""

    @property
    def counts(self) -> list[int]:
        return sorted({*self.machines.values(), *self.n1_cpus})

    def default_machine(self, count: int) -> str | None:
        if count in self.n1_cpus:
            return f"n1-standard-{8 * count}"
        return next((machine for machine, held in self.machines.items() if held == count), None)

    def fits(self, machine: str, count: int) -> bool:
        """A size that the table lacks gets the benefit of the doubt, within the right family."""
        if machine in _BUILT_IN:
            return self.machines.get(machine) == count
        if family(machine) == "n1":
            cpus = next((int(part) for part in machine.split("-") if part.isdigit()), 1)
            return cpus <= self.n1_cpus.get(count, 0)
        return family(machine) in map(family, self.machines)


def _sizes(prefix: str, *counts: int) -> dict[str, int]:
    return {f"{prefix}-{count}g": count for count in counts}


_G2 = {8: 1, 4: 1, 12: 1, 16: 1, 32: 1, 24: 2, 48: 4, 96: 8}
_G4 = {48: 1, 96: 2, 192: 4, 384: 8}
_TABLE = [
    Gpu("nvidia-tesla-k80", {}, {1: 8, 2: 16, 4: 32, 8: 64}, "NVIDIA_K80_GPUS", "nvidia-l4"),
    Gpu("nvidia-tesla-p100", {}, {1: 16, 2: 32, 4: 96}, "NVIDIA_P100_GPUS", "nvidia-l4"),
    Gpu("nvidia-tesla-p4", {}, {1: 24, 2: 48, 4: 96}, "NVIDIA_P4_GPUS"),
    Gpu("nvidia-tesla-t4", {}, {1: 48, 2: 48, 4: 96}, "NVIDIA_T4_GPUS"),
    Gpu("nvidia-tesla-v100", {}, {1: 12, 2: 24, 4: 48, 8: 96}, "NVIDIA_V100_GPUS"),
    Gpu("nvidia-l4", {f"g2-standard-{cpus}": n for cpus, n in _G2.items()}, quota="NVIDIA_L4_GPUS"),
    Gpu(
        "nvidia-tesla-a100",
        _sizes("a2-highgpu", 1, 2, 4, 8) | _sizes("a2-megagpu", 16),
        quota="NVIDIA_A100_GPUS",
    ),
    Gpu("nvidia-a100-80gb", _sizes("a2-ultragpu", 1, 2, 4, 8), quota="NVIDIA_A100_80GB_GPUS"),
    Gpu("nvidia-h100-80gb", _sizes("a3-highgpu", 1, 2, 4, 8) | _sizes("a3-edgegpu", 8)),
    Gpu("nvidia-h100-mega-80gb", _sizes("a3-megagpu", 8)),
    Gpu("nvidia-h200-141gb", _sizes("a3-ultragpu", 8)),
    Gpu("nvidia-b200", _sizes("a4-highgpu", 8)),
    Gpu("nvidia-gb200", _sizes("a4x-highgpu", 4)),
    Gpu("nvidia-gb300", {"a4x-maxgpu-4g-metal": 4}),
    Gpu("nvidia-rtx-pro-6000", {f"g4-standard-{cpus}": n for cpus, n in _G4.items()}),
]
GPUS = {gpu.name: gpu for gpu in _TABLE}
_BUILT_IN = {name: (gpu.name, count) for gpu in _TABLE for name, count in gpu.machines.items()}
# These never fill in a candidate's `gpu`, as that is part of a pool's default name.
_VARIANTS = {
    **{
        f"{name}-nolssd": held
        for name, held in _BUILT_IN.items()
        if name.startswith(("a2-ultragpu", "a3", "a4-", "a4x-highgpu"))
    },
    # Each has a part of one GPU, which Kubernetes counts as one.
    **{f"g4-standard-{cpus}": ("nvidia-rtx-pro-6000", 1) for cpus in (6, 12, 24)},
}
MACHINES = _BUILT_IN | _VARIANTS
"""The GPU and count of every machine that is known to come with some."""
_SHORT_NAMES = {name.removeprefix("nvidia-").removeprefix("tesla-"): name for name in GPUS} | {
    "a100-40gb": "nvidia-tesla-a100",
    "h100": "nvidia-h100-80gb",
    "h100-mega": "nvidia-h100-mega-80gb",
    "h200": "nvidia-h200-141gb",
}


def gpu_name(written: str) -> str:
    """Google's name for `L4`, `t4` or `nvidia-t4`. What is not known stays as written."""
    short = written.lower().replace("_", "-").removeprefix("nvidia-").removeprefix("tesla-")
    return _SHORT_NAMES.get(short, written)


def gpu_warnings(name: str, path: Path) -> Iterator[Problem]:
    if name not in GPUS and not REFERENCE.search(name):
        yield Problem(path, f"{name} is not a GPU that moorage knows", gpu_hint(name), "warning")
    elif name in GPUS and (successor := GPUS[name].successor):
        yield Problem(path, f"Google has retired {name}", f"try {successor}", "warning")


def gpu_hint(unknown: str) -> str | None:
    return did_you_mean(unknown, _SHORT_NAMES) or choose_from(unknown, GPUS)


def built_in(machine: str) -> tuple[str, int] | None:
    """The GPU and count that a machine always comes with."""
    return _BUILT_IN.get(machine)


def gpus_in(machine: str) -> int:
    """How many GPUs a machine comes with. A name such as `a5-highgpu-8g` says so itself."""
    if machine in MACHINES:
        return MACHINES[machine][1]
    if named := re.search(r"gpu-(\d+)g\b", machine):
        return int(named[1])
    custom = re.match(r"g2-custom-(\d+)-", machine)
    return _G2.get(int(custom[1]), 1) if custom else 0


def is_gpu_series(machine: str) -> bool:
    """Google's A and G series, whatever their generation."""
    return re.match(r"[ag]\d", machine) is not None


def family(machine: str) -> str:
    prefix = machine.partition("-")[0]
    return "n1" if prefix == "custom" else prefix


def sold_on_demand(machine: str) -> bool:
    small_h100 = _sizes("a3-highgpu", 1, 2, 4)
    machine = machine.removesuffix("-nolssd")
    return machine not in small_h100 and not machine.startswith(("a3-ultragpu", "a4"))


def needs_workload_policy(machine: str) -> bool:
    return family(machine) == "a4x"


def takes_cpu_platform(machine: str) -> bool:
    return family(machine) not in {"e2", *map(family, _BUILT_IN)}


def boot_disk(machine: str, asked: str) -> str:
    """The disk type asked for, or the nearest that the machine can boot from."""
    hyperdisk = asked.startswith("hyperdisk")
    if machine.startswith(("a3-ultragpu", "a4", "g4")):
        return asked if hyperdisk else "hyperdisk-balanced"
    if hyperdisk and family(machine) in ("n1", "g2", "a2"):
        return "pd-balanced"
    return "pd-balanced" if asked == "pd-standard" and family(machine) in ("g2", "a3") else asked
