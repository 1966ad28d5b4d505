"""The commands and their options."""

from pathlib import Path

import click

from moorage.cli import options
from moorage.cli.commands.autoscale import autoscale
from moorage.cli.commands.init import init
from moorage.cli.commands.keep import keep
from moorage.cli.commands.offers import offers
from moorage.cli.entry import Program
from moorage.cli.options import Source

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group(
    cls=Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 done, 1 failed, 2 bad input, 3 no capacity, 4 changes pending, "
    "130 interrupted.",
)
@click.version_option(package_name="moorage")
def main() -> None:
    """Get GPU infrastructure through busy clusters, stockouts and crashes.

    Start with `moorage demo`, which needs no cloud account.
    """


@main.command()
def demo() -> int:
    """Watch a stack survive stockouts and lost nodes, on a simulated cloud."""
    from moorage.cli.commands import demo

    return demo.demo()


main.add_command(init)


@main.command()
@options.stack_source()
@options.as_json
def validate(source: Source, as_json: bool) -> int:
    """Check a stack file. Needs no credentials."""
    from moorage.cli.commands import validate

    return validate.validate(source, as_json)


@main.command()
@options.stack_source()
@options.replace
@click.option("--exit-code", is_flag=True, help="Exit with 4 if anything would change.")
@click.option("--out", type=_FILE, help="Save the plan, for `up --plan`.")
@options.simulate
@options.as_json
def plan(
    source: Source,
    replace: tuple[str, ...],
    exit_code: bool,
    out: Path | None,
    simulate: str | None,
    as_json: bool,
) -> int:
    """Show what `up` would change, changing nothing."""
    from moorage.cli.commands import plan

    return plan.plan(
        source, replace, exit_code=exit_code, out=out, simulate=simulate, as_json=as_json
    )


@main.command()
@options.stack_source("[FILE]...", required=False)
@options.yes
@click.option("--detach", is_flag=True, help="Return once the run is under way.")
@options.simulate
@options.replace
@click.option("--plan", "saved", type=_FILE, help="Apply a plan from `plan --out`, and no other.")
@options.as_json
def up(
    source: Source,
    yes: bool,
    detach: bool,
    simulate: str | None,
    replace: tuple[str, ...],
    saved: Path | None,
    as_json: bool,
) -> int:
    """Make the cloud match a stack file. Run again, it resumes."""
    from moorage.cli.commands import up

    return up.up(source, replace, saved, yes=yes, detach=detach, simulate=simulate, as_json=as_json)


@main.command()
@click.argument("stack", required=False)
@click.option("--cached", is_flag=True, help="Show the stored report, and do not read the cloud.")
@options.as_json
def status(stack: str | None, cached: bool, as_json: bool) -> int:
    """Show how one stack stands now, or list them all."""
    from moorage.cli.commands import plan

    return plan.status(stack, cached=cached, as_json=as_json)


@main.command()
@options.stack_source("STACK_OR_FILE [KEY]")
@options.as_json
def output(source: Source, as_json: bool) -> int:
    """Print a stack's outputs. KEY is RESOURCE or RESOURCE.OUTPUT."""
    from moorage.cli.commands import output

    return output.output(source, as_json)


@main.command()
@click.argument("stack")
@options.as_json
def history(stack: str, as_json: bool) -> int:
    """List a stack's runs and moves, newest first."""
    from moorage.cli.commands import history

    return history.history(stack, as_json)


@main.command()
@click.argument("stack")
@options.yes
@click.option("--detach", is_flag=True, help="Return once the run is under way.")
@options.as_json
def rollback(stack: str, yes: bool, detach: bool, as_json: bool) -> int:
    """Go back to the last different stack that ended ready."""
    from moorage.cli.commands import history

    return history.rollback(stack, yes=yes, detach=detach, as_json=as_json)


@main.command()
@click.argument("stack")
@click.argument("key")
@click.option("--follow", "-f", is_flag=True, help="Go on printing new lines, until Ctrl-C.")
@click.option(
    "--tail",
    "-n",
    type=click.IntRange(0, 10_000),
    metavar="N",
    help="Only the last N lines. Without --since, 100 by default.",
)
@click.option("--since", metavar="WHEN", help="Only from then: 10m, or 2026-01-31T09:00Z.")
@options.as_json
def logs(
    stack: str, key: str, follow: bool, tail: int | None, since: str | None, as_json: bool
) -> int:
    """Print the logs of a manifest's pods, or of an endpoint."""
    from moorage.cli.commands import logs

    return logs.logs(stack, key, follow=follow, tail=tail, since=since, as_json=as_json)


@main.command()
@click.argument("stack")
@options.as_json
def nodes(stack: str, as_json: bool) -> int:
    """List a stack's Kubernetes nodes, with their pools."""
    from moorage.cli.commands import clusters

    return clusters.nodes(stack, as_json)


@main.command()
@click.argument("stack")
def kubeconfig(stack: str) -> int:
    """Print a kubeconfig for a stack's clusters. It holds no token."""
    from moorage.cli.commands import clusters

    return clusters.kubeconfig(stack)


@main.command()
@click.argument("stack")
@options.as_json
def approve(stack: str, as_json: bool) -> int:
    """Let the plan that is waiting for approval go ahead."""
    from moorage.cli.commands import approve

    return approve.approve(stack, as_json)


@main.command()
@click.argument("stack")
@options.as_json
def cancel(stack: str, as_json: bool) -> int:
    """Stop a stack's run, and clear what is half made."""
    from moorage.cli.commands import approve

    return approve.cancel(stack, as_json)


@main.command()
@options.stack_source("STACK_OR_FILE...")
@options.yes
@options.as_json
def down(source: Source, yes: bool, as_json: bool) -> int:
    """Delete all that a stack owns. Given its file, needs no stored state."""
    from moorage.cli.commands import down

    return down.down(source, yes, as_json)


@main.command()
@options.stack_source("STACK_OR_FILE... KEY...")
@options.as_json
def release(source: Source, as_json: bool) -> int:
    """Stop managing resources, without deleting them."""
    from moorage.cli.commands import down

    return down.release(source, as_json)


@main.command()
@click.option("--project", "projects", multiple=True, help="A Google project to search.")
@click.option("--region", "regions", multiple=True, help="An AWS region to search.")
@options.yes
@options.as_json
def reap(projects: tuple[str, ...], regions: tuple[str, ...], yes: bool, as_json: bool) -> int:
    """List the stacks whose ttl has passed; with --yes, delete them."""
    from moorage.cli.commands import down

    return down.reap(projects, regions, yes, as_json)


@main.command("import")
@options.stack_source()
@click.option("--adopt", is_flag=True, help="Mark everything for taking over what is live.")
def import_files(source: Source, adopt: bool) -> int:
    """Convert Deployment Manager, operator or ACK files."""
    from moorage.cli.commands import import_

    return import_.import_files(source, adopt)


@main.command()
@options.as_json
def capacity(as_json: bool) -> int:
    """Show recent stockouts, which are tried last."""
    from moorage.cli.commands import plan

    return plan.capacity(as_json)


@main.command()
@options.simulate
@options.log_level
def serve(simulate: str | None, log_level: str) -> int:
    """Run the embedded server, its web UI and a worker."""
    from moorage.cli.commands import serve

    return serve.serve(simulate, log_level)


@main.command()
@click.option("--health-port", type=click.IntRange(1, 65535), help="Answer GET /healthz here.")
@click.option("--health-host", default="127.0.0.1", show_default=True, help="Where that listens.")
@click.option(
    "--heartbeat",
    metavar="DURATION",
    help="The silence after which this worker counts as dead. By default 20s; embedded, 5s.",
)
@options.log_level
def worker(health_port: int | None, health_host: str, heartbeat: str | None, log_level: str) -> int:
    """Run a worker for every stack."""
    from moorage.cli.commands import serve

    return serve.worker((health_host, health_port) if health_port else None, heartbeat, log_level)


@main.command(hidden=True)
@click.option("--show", is_flag=True, help="Print the running gateway's export lines and link.")
@click.option("--folder", type=Path, default="/access", help="Where the token is kept.")
@click.option("--temporal", default="127.0.0.1:7233", help="The server that it guards.")
@click.option("--pages", default="http://ui:8080", help="The server of the web UI's pages.")
@click.option("--host", default="127.0.0.1", help="Where it listens.")
@click.option("--ports", type=(int, int), default=(7200, 8233), help="For gRPC, and the web UI.")
def gateway(
    show: bool, folder: Path, temporal: str, pages: str, host: str, ports: tuple[int, int]
) -> int:
    """Guard Docker Compose's Temporal with a token."""
    from moorage.cli.commands import serve

    if show:
        return serve.show_gateway(folder)
    return serve.gateway(folder, temporal, pages, host, ports)


@main.command()
@options.stack_source("[FILE...]", required=False)
@click.option(
    "--cloud",
    "clouds",
    type=click.Choice(["gcp", "aws"]),
    multiple=True,
    help="Insist on credentials for this cloud. By default, either will do.",
)
@options.as_json
def doctor(source: Source, clouds: tuple[str, ...], as_json: bool) -> int:
    """Check Temporal, the workers, their credentials, and what a stack needs."""
    from moorage.cli.commands import doctor

    return doctor.doctor(source, clouds, as_json)


@main.command()
@click.argument("scenario", required=False, default="")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any free one.")
def sim(scenario: str, port: int) -> int:
    """Serve the simulated cloud. Prints the variables that point at it."""
    from moorage.cli.commands import serve

    return serve.sim(scenario, port)


@main.command()
def schema() -> int:
    """Print the stack file's JSON Schema, for editors."""
    from moorage.cli.commands import schema

    return schema.schema()


@main.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> int:
    """Print the script that makes a shell complete these commands."""
    from moorage.cli.commands import schema

    return schema.completion(main, shell)


main.add_command(autoscale)
main.add_command(keep)
main.add_command(offers)
