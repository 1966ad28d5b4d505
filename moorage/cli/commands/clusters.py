"""`nodes` and `kubeconfig`, which read a stack's Kubernetes clusters."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING

import yaml
from rich.console import Group, RenderableType

from moorage.activities.providers.kubernetes.address import describe, host_of
from moorage.cli.console import Screen
from moorage.cli.exits import BadInput, Exit
from moorage.cli.inputs import check_name
from moorage.cli.sessions import in_session, report_of
from moorage.cli.views.format import count, error_line, grid, text
from moorage.model.base import Json
from moorage.model.clusters import ClustersTask, ClusterView

if TYPE_CHECKING:
    from moorage.runtime.client.session import Session

_EXEC = "client.authentication.k8s.io/v1beta1"


def nodes(stack: str, as_json: bool) -> Exit:
    screen = Screen(as_json)

    def show(clusters: list[ClusterView]) -> None:
        tables = [_nodes_view(cluster) for cluster in clusters if not cluster.error]
        listed = [each.model_dump(mode="json", exclude={"authority"}) for each in clusters]
        screen.result(Group(*tables), {"stack": stack, "clusters": listed})

    return _view_clusters(screen, ClustersTask(stack=stack, nodes=True), show)


def kubeconfig(stack: str) -> Exit:
    def show(clusters: list[ClusterView]) -> None:
        managed = [each for each in clusters if host_of(each.location)]
        if not managed:
            context = shlex.quote(clusters[0].location.context)
            message = f"`{stack}` uses only contexts of a kubeconfig that exists already"
            raise BadInput(message, f"run `kubectl --context {context}`")
        if found := [each for each in managed if not each.error]:
            print(yaml.safe_dump(kubeconfig_of(found), sort_keys=False), end="")

    return _view_clusters(Screen(), ClustersTask(stack=stack), show)


def kubeconfig_of(clusters: list[ClusterView]) -> Json:
    """kubectl gets its tokens from the cloud's own command, under the user's own sign-in."""
    config: Json = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [],
        "users": [],
        "contexts": [],
    }
    for cluster in clusters:
        hosted = host_of(cluster.location)
        assert hosted
        name, plugin = hosted[1].kubeconfig_user(cluster.location)
        server = {"server": cluster.server, "certificate-authority-data": cluster.authority}
        config["clusters"].append({"name": name, "cluster": server})
        config["users"].append({"name": name, "user": {"exec": {"apiVersion": _EXEC, **plugin}}})
        config["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
        config.setdefault("current-context", name)
    return config


def _view_clusters(
    screen: Screen, task: ClustersTask, show: Callable[[list[ClusterView]], None]
) -> Exit:
    check_name(task.stack)

    async def job(session: "Session") -> Exit:
        await report_of(session, task.stack)
        with screen.busy("Looking at the clusters"):
            clusters = await session.stacks.clusters(task, session.private_queue())
        if not clusters:
            raise BadInput(f"`{task.stack}` has no Kubernetes cluster")
        show(clusters)
        for cluster in clusters:
            for warning in cluster.warnings:
                screen.warn(warning)
            if cluster.error:
                screen.tell(error_line(cluster.error.message, cluster.error.advice))
        return Exit.FAILED if any(cluster.error for cluster in clusters) else Exit.DONE

    return in_session(screen, job)


def _nodes_view(cluster: ClusterView) -> RenderableType:
    gpus = count(sum(node.gpus for node in cluster.nodes), "GPU")
    title = text(f"{count(len(cluster.nodes), 'node')} and {gpus} in {describe(cluster.location)}")
    rows = [
        [
            text(node.name, "bold"),
            text(node.pool) if node.pool else text("unmanaged", "dim"),
            *map(text, (node.zone, node.machine, node.gpus)),
            text("ready", "green") if node.ready else text("not ready", "yellow"),
        ]
        for node in cluster.nodes
    ]
    table = grid(rows, "node", "pool", "zone", "machine", "GPUs", "state")
    return Group(title, table) if rows else title
