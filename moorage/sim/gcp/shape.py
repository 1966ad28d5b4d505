"""The hardware of a pool's nodes, and whether Google offers that combination."""

from dataclasses import dataclass

from moorage.sim.gcp.catalog import N1_GPUS, Machine, gpu_metric
from moorage.sim.gcp.context import ProjectContext
from moorage.sim.gcp.errors import invalid
from moorage.sim.rules import Capacity, Offer
from moorage.sim.wire import Json, Refusal

DEFAULT_MACHINE = "e2-medium"


@dataclass(frozen=True)
class Shape:
    machine: Machine
    gpu: str | None
    gpus: int
    capacity: Capacity
    reservation: str | None

    def offer(self, zone: str) -> Offer:
        names = (self.machine.name, self.gpu, self.reservation)
        return Offer(zone, tuple(name for name in names if name), self.capacity)

    @property
    def quota(self) -> dict[str, int]:
        """What one node counts against."""
        uses = {"CPUS": self.machine.cpus, "IN_USE_ADDRESSES": 1}
        if self.gpu:
            prefix = "PREEMPTIBLE_" if self.capacity in ("spot", "flex-start") else ""
            uses = {prefix + gpu_metric(self.gpu): self.gpus, "GPUS_ALL_REGIONS": self.gpus, **uses}
        return uses


def shape_of(project: ProjectContext, config: Json, zones: list[str]) -> Shape:
    """Read a NodeConfig, refusing what cannot be built or is not sold in every zone."""
    name = config.get("machineType", DEFAULT_MACHINE)
    machine = project.find_machine(name)
    if machine is None:
        raise _no_such_machine(name, zones[0])
    accelerator = (config.get("accelerators") or [{}])[0]
    gpu = accelerator.get("acceleratorType", machine.gpu)
    gpus = int(accelerator.get("acceleratorCount", 0 if accelerator else machine.gpus))
    affinity = config.get("reservationAffinity", {})
    specific = affinity.get("consumeReservationType") == "SPECIFIC_RESERVATION"
    reservation = affinity.get("values", [""])[0] if specific else None
    shape = Shape(machine, gpu, gpus, _capacity(config, specific), reservation)
    for zone in zones:
        _check_sold(project, shape, zone)
    _check_parts_fit(shape, config)
    return shape


def _no_such_machine(name: str, zone: str) -> Refusal:
    return invalid(f"Machine type with name '{name}' does not exist in zone '{zone}'.")


def _capacity(config: Json, reserved: bool) -> Capacity:
    asked: dict[Capacity, object] = {
        "spot": config.get("spot") or config.get("preemptible"),
        "flex-start": config.get("flexStart"),
        "reservation": reserved,
    }
    chosen = [capacity for capacity, wanted in asked.items() if wanted]
    if len(chosen) > 1:
        raise invalid(f"A node pool cannot combine {' and '.join(chosen)}.")
    return chosen[0] if chosen else "on-demand"


def _check_sold(project: ProjectContext, shape: Shape, zone: str) -> None:
    if shape.gpu and not project.sells_gpu(zone, shape.gpu, shape.capacity):
        raise invalid(f'Accelerator type "{shape.gpu}" does not exist in zone {zone}.')
    if not project.world.market.sells(Offer(zone, (shape.machine.name,), shape.capacity)):
        raise _no_such_machine(shape.machine.name, zone)


def _check_parts_fit(shape: Shape, config: Json) -> None:
    machine = shape.machine
    if shape.gpu in N1_GPUS and machine.name.startswith(("n1-", "custom-")):
        fits = machine.cpus <= N1_GPUS[shape.gpu].get(shape.gpus, 0)
    else:
        fits = (shape.gpu, shape.gpus) == (machine.gpu, machine.gpus)
    if not fits:
        raise invalid(
            f'{shape.gpus} of accelerator type "{shape.gpu}" is not compatible with '
            f'machine type "{machine.name}".'
        )
    if shape.capacity == "on-demand" and not machine.on_demand:
        raise invalid(f'Machine type "{machine.name}" needs spot, flex-start or a reservation.')
    if machine.gpu and (platform := config.get("minCpuPlatform")):
        raise invalid(f'CPU platform "{platform}" is not compatible with "{machine.name}".')
    disk = config.get("diskType", "")
    if (machine.name.startswith("g2-") and disk == "pd-standard") or (
        needs_hyperdisk(machine) and disk.startswith("pd-")
    ):
        raise invalid(f'{disk} disk type cannot be used by "{machine.name}" machine type.')


def needs_hyperdisk(machine: Machine) -> bool:
    return machine.name.startswith(("a3-ultra", "a4", "g4-"))
