"""Looking at what a stack owns and its file does not want: in a `down`, everything."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage.activities.planning.inspector import Inspector
from moorage.activities.providers.desired import wanted_from
from moorage.decisions.classify import is_working
from moorage.decisions.plan import plan_removal
from moorage.model.errors import CloudError, Fault
from moorage.model.graph import Blueprint, Node
from moorage.model.messages import Finding
from moorage.model.plan import Step
from moorage.model.resource import Handle
from moorage.model.state import Record
from moorage.stackfile.kinds import MODELS


@dataclass
class Unwanted:
    inspector: Inspector
    blueprint: Blueprint
    record: Record
    down: bool
    expiring: bool
    findings: dict[str, Finding] = field(default_factory=dict)
    steps: dict[str, Step] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    _handles: dict[str, list[Handle]] = field(default_factory=lambda: defaultdict(list))

    async def look(self, wanted: Mapping[str, Node], kept: set[str]) -> None:
        """`kept` holds the addresses of what the file does want."""
        for handle in self.inspector.known:
            node = wanted.get(handle.key)
            if handle.address not in kept and (node is None or node.kind != handle.kind):
                # A key that has changed kind stands for two things until the old one is gone.
                self._handles[f"{handle.key}.old" if node else handle.key].append(handle)
        await asyncio.gather(*map(self._look_at, self._handles))
        if self.down:
            missing = [node for key, node in self.blueprint.nodes.items() if key not in self.steps]
            await asyncio.gather(*map(self._mention_namesake, missing))

    def leave_to_their_clusters(self) -> None:
        """An API server that is out of reach must not keep GPUs running.

        What could not be read in a cluster that is to go is deleted after it, and so found absent.
        """
        for key, handles in self._handles.items():
            finding = self.findings[key]
            hosts = [self._going_host(handle) for handle in handles]
            if finding.fault and MODELS[handles[0].kind].needs_api_server and all(hosts):
                why, finding.fault = finding.fault, None
                finding.retired = list({handle.address: handle for handle in handles}.values())
                self._plan(key)
                if self.steps[key].error is None:  # If it is protected, it keeps its cluster.
                    self.warnings.append(goes_with_cluster(f"`{key}`", why))
                    finding.needs = []
                    for host in filter(None, hosts):
                        self.findings[host].needs = [*self.findings[host].needs, key]

    def _going_host(self, handle: Handle) -> str | None:
        for key, step in self.steps.items():
            if not step.error and any(host.holds(handle) for host in step.removes):
                return key
        return None

    async def _look_at(self, key: str) -> None:
        handles, inspector = self._handles[key], self.inspector
        looks = await inspector.look(handles)
        finding = Finding(losers=looks.absent, fault=next((f for _, f in looks.unread), None))
        finding.unlabelled = inspector.unlabelled(handles, looks.seen) if self.down else []
        for seen in looks.seen:
            mark, here = seen.handle.mark, [h for h in handles if h.address == seen.handle.address]
            if mark and mark.stack == inspector.stack:
                works = seen.partly_running or is_working(seen, inspector.recorded)
                (finding.retired if self.down or works else finding.losers).append(seen.handle)
            elif here[0] not in finding.unlabelled:
                finding.gone += here
                if seen.handle.address in inspector.recorded and seen.phase != "deleting":
                    self.warnings.append(_not_ours(seen.handle))
        await inspector.note_lodgers(finding, finding.retired)
        finding.must_be_empty |= self.expiring  # What has no labels has no expiry either.

        node, entry = self.blueprint.nodes.get(key), self.record.entries.get(key)
        hosts = MODELS[handles[0].kind].parent_kinds
        guessed = [other for other, theirs in self._handles.items() if theirs[0].kind in hosts]
        finding.needs = node.needs if node else entry.needs if entry else guessed
        self.findings[key] = finding
        self._plan(key)

    def _plan(self, key: str) -> None:
        kind, node = self._handles[key][0].kind, self.blueprint.nodes.get(key)
        reason = "" if self.down else "it is no longer in the stack file"
        self.steps[key] = plan_removal(key, kind, node, self.findings[key], reason)

    async def _mention_namesake(self, node: Node) -> None:
        """With no record, what has lost its labels cannot be told from a stranger's resource."""
        if node.needs or not node.gpus:
            return
        registry = self.inspector.registry
        with contextlib.suppress(CloudError):
            wanted = wanted_from(self.blueprint.want(node.key, {}), registry.secrets)
            options = await (await registry.open(node.kind, wanted.scope)).options(wanted, 1)
            looks = await self.inspector.look([option.handle for option in options])
            bare = [seen for seen in looks.seen if seen.handle.mark is None and seen.in_use]
            self.warnings += [_not_ours(seen.handle) for seen in bare]


def goes_with_cluster(what: str, why: Fault) -> str:
    return (
        f"{what} could not be read, and goes with its cluster, which may leave its load balancers "
        f"and disks behind: {why.message}"
    )


def _not_ours(handle: Handle) -> str:
    return f"`{handle.name}` exists without this stack's ownership labels, and is left as it is"
