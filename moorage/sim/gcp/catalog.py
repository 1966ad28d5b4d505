"""Google's regions, GPUs and machine types."""

import re
from dataclasses import dataclass, replace

_USUAL_REGIONS = (
    "us-east4 us-east5 us-south1 us-west1 us-west2 us-west3 us-west4 northamerica-northeast1 "
    "northamerica-northeast2 southamerica-east1 europe-central2 europe-north1 europe-west2 "
    "europe-west3 europe-west4 europe-west6 europe-west9 me-central1 me-west1 asia-east1 "
    "asia-east2 asia-northeast1 asia-northeast3 asia-south1 asia-southeast1 asia-southeast2 "
    "australia-southeast1 australia-southeast2 africa-south1 asia-northeast2 asia-south2 "
    "asia-southeast3 europe-north2 europe-southwest1 europe-west8 europe-west10 europe-west12 "
    "me-central2 northamerica-south1 southamerica-west1"
)
_ZONE_LETTERS = {
    "us-central1": "abcf",
    "us-east1": "bcd",
    "europe-west1": "bcd",
    **dict.fromkeys(_USUAL_REGIONS.split(), "abc"),
}
REGIONS = {
    region: [f"{region}-{letter}" for letter in letters]
    for region, letters in _ZONE_LETTERS.items()
}
ZONES = {zone: region for region, zones in REGIONS.items() for zone in zones}


def region_of(place: str) -> str:
    return ZONES.get(place, place)


# The most vCPUs that an n1 machine may have with each number of each GPU.
N1_GPUS = {
    "nvidia-tesla-k80": {1: 8, 2: 16, 4: 32, 8: 64},
    "nvidia-tesla-p100": {1: 16, 2: 32, 4: 96},
    "nvidia-tesla-p4": {1: 24, 2: 48, 4: 96},
    "nvidia-tesla-t4": {1: 48, 2: 48, 4: 96},
    "nvidia-tesla-v100": {1: 12, 2: 24, 4: 48, 8: 96},
}


@dataclass(frozen=True)
class Machine:
    name: str
    cpus: int
    gpu: str | None = None
    gpus: int = 0
    on_demand: bool = True


_GPU_MACHINES = [
    *(Machine(f"g2-standard-{n}", n, "nvidia-l4", 1) for n in (4, 8, 12, 16, 32)),
    *(Machine(f"g2-standard-{12 * n}", 12 * n, "nvidia-l4", n) for n in (2, 4, 8)),
    *(Machine(f"a2-highgpu-{n}g", 12 * n, "nvidia-tesla-a100", n) for n in (1, 2, 4, 8)),
    Machine("a2-megagpu-16g", 96, "nvidia-tesla-a100", 16),
    *(Machine(f"a2-ultragpu-{n}g", 12 * n, "nvidia-a100-80gb", n) for n in (1, 2, 4, 8)),
    *(Machine(f"a3-highgpu-{n}g", 26 * n, "nvidia-h100-80gb", n, n == 8) for n in (1, 2, 4, 8)),
    Machine("a3-edgegpu-8g", 208, "nvidia-h100-80gb", 8),
    Machine("a3-megagpu-8g", 208, "nvidia-h100-mega-80gb", 8),
    Machine("a3-ultragpu-8g", 224, "nvidia-h200-141gb", 8, on_demand=False),
    Machine("a4-highgpu-8g", 224, "nvidia-b200", 8, on_demand=False),
    Machine("a4x-highgpu-4g", 140, "nvidia-gb200", 4, on_demand=False),
    Machine("a4x-maxgpu-4g-metal", 144, "nvidia-gb300", 4, on_demand=False),
    *(Machine(f"g4-standard-{48 * n}", 48 * n, "nvidia-rtx-pro-6000", n) for n in (1, 2, 4, 8)),
]
_VARIANTS = [
    *(
        replace(machine, name=f"{machine.name}-nolssd")
        for machine in _GPU_MACHINES
        if machine.name.startswith(("a2-ultragpu", "a3", "a4-", "a4x-highgpu"))
    ),
    *(Machine(f"g4-standard-{n}", n, "nvidia-rtx-pro-6000", 1) for n in (6, 12, 24)),
]
_USUAL_CPUS = (1, 2, 4, 8, 16, 32, 48, 64, 96)
_FURTHER_CPUS = {
    "e2": (),
    "n1": (),
    "n2": (80, 128),
    "n2d": (80, 128, 224),
    "n4": (80,),
    "n4a": (),
    "n4d": (80,),
    "c2": (30, 60),
    "c2d": (56, 112),
    "c3": (22, 44, 88, 176),
    "c3d": (30, 60, 90, 180, 360),
    "c4": (24, 144, 192, 288),
    "c4a": (72,),
    "c4d": (192, 384),
    "t2a": (),
    "t2d": (60,),
}
_LARGE_MACHINES = {
    "m1-megamem": (96,),
    "m1-ultramem": (40, 80, 160),
    "m2-megamem": (416,),
    "m2-ultramem": (208, 416),
    "m3-megamem": (64, 128),
    "m3-ultramem": (32, 64, 128),
    "h3-standard": (88,),
    "h4d-standard": (192,),
    "h4d-highmem": (192,),
    "z3-highmem": (88, 176),
}
_CPU_MACHINES = [
    *(Machine(f"e2-{size}", 2) for size in ("micro", "small", "medium")),
    *(Machine(name, 1) for name in ("f1-micro", "g1-small")),
    *(
        Machine(f"{family}-{memory}-{cpus}", cpus)
        for family, further in _FURTHER_CPUS.items()
        for memory in ("standard", "highmem", "highcpu")
        for cpus in (*_USUAL_CPUS, *further)
    ),
    *(Machine(f"{stem}-{n}", n) for stem, sizes in _LARGE_MACHINES.items() for n in sizes),
]
_WITH_LOCAL_SSD = [
    replace(machine, name=f"{machine.name}-lssd")
    for machine in _CPU_MACHINES
    if machine.name.startswith(("c3", "c4", "h4d")) and "highcpu" not in machine.name
]
MACHINES = {each.name: each for each in _GPU_MACHINES + _VARIANTS + _CPU_MACHINES + _WITH_LOCAL_SSD}
MOST_GPUS = {gpu: max(counts) for gpu, counts in N1_GPUS.items()} | {
    machine.gpu: machine.gpus for machine in _GPU_MACHINES if machine.gpu
}


def custom_machine(name: str) -> Machine | None:
    custom = re.fullmatch(r"(?:\w+-)?custom-(\d+)-\d+(?:-ext)?", name)
    return Machine(name, int(custom[1])) if custom else None


def gpu_metric(gpu: str) -> str:
    """nvidia-tesla-t4 is NVIDIA_T4_GPUS. Of the models named by memory, only the A100 keeps it."""
    model = re.sub(r"(?<!a100)-\d+gb$|tesla-", "", gpu)
    return f"{model.upper().replace('-', '_')}_GPUS"


# Newer GPUs are limited too, but their quota cannot be read from Compute Engine.
_READABLE = [*N1_GPUS, "nvidia-l4", "nvidia-tesla-a100", "nvidia-a100-80gb"]
REGIONAL_METRICS = [
    "CPUS",
    "IN_USE_ADDRESSES",
    "STATIC_ADDRESSES",
    *(prefix + gpu_metric(gpu) for gpu in _READABLE for prefix in ("", "PREEMPTIBLE_")),
]
