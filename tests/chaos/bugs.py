"""A bug for each promise, to show that the harness can fail. Each strikes only one stack."""

from functools import partial

from moorage.activities.converge import Converger
from moorage.activities.delete import Deleter
from moorage.activities.planning.inspector import Inspector
from moorage.activities.providers.aws.sagemaker.endpoint import EndpointAdapter
from moorage.workflows import up


def _plant(owner, name, strikes, bug):
    sound = getattr(owner, name)

    async def either(*arguments):
        return await (partial(bug, sound) if strikes(*arguments) else sound)(*arguments)

    setattr(owner, name, either)


def _in_verb(owner, name, stack, bug):
    _plant(owner, name, lambda verb, *_: verb._handle.mark.stack == stack, bug)


def _renamed(handle, suffix):
    return handle.model_copy(update={"name": handle.name + suffix})


async def _nothing(*_):
    return None


def create_again_under_a_new_name(stack):
    async def bug(sound, converger):
        await sound(converger)
        await converger._kind.create(converger._wanted, _renamed(converger._handle, "-again"))

    _in_verb(Converger, "_create", stack, bug)


def forget_models_and_configs(stack):
    _plant(EndpointAdapter, "sweep", lambda _, handle: handle.name.startswith(stack), _nothing)


def delete_a_similar_name(stack):
    async def bug(sound, remover):
        done = await sound(remover)
        await remover._kind.delete(_renamed(remover._handle, "-2"))
        return done

    _in_verb(Deleter, "run", stack, bug)


def take_pending_for_ready(stack):
    async def bug(sound, converger, seen):
        return converger._result(None)

    _in_verb(Converger, "_when_pending", stack, bug)


def try_only_the_first_candidate(stack):
    async def bug(sound, *arguments):
        choices = await sound(*arguments)
        return choices.model_copy(update={"options": choices.options[:1]})

    _plant(verbs, "choose", lambda *arguments: arguments[-1].want.stack == stack, bug)


def replace_what_is_sound(stack):
    async def bug(sound, inspector, node, want, replace):
        finding = await sound(inspector, node, want, replace)
        if finding.current:
            finding.current.phase = "failed"
        return finding

    _plant(Inspector, "_inspect", lambda inspector, *_: inspector.stack == stack, bug)


def wait_for_a_create_never_sent(stack):
    async def bug(sound, converger):
        converger._created = True

    _in_verb(Converger, "_create", stack, bug)


def take_silence_for_yes(stack):
    sound = up.read_request

    def bug(*arguments, **named):
        request = sound(*arguments, **named)
        request.options.yes |= request.stack == stack
        return request

    up.read_request = bug


BUGS = {
    "nothing twice": create_again_under_a_new_name,
    "nothing left": forget_models_and_configs,
    "nothing foreign touched": delete_a_similar_name,
    "nothing lost": replace_what_is_sound,
    "nothing destroyed without authority": take_silence_for_yes,
    "no false ready": take_pending_for_ready,
    "no false no-capacity": try_only_the_first_candidate,
    "it finishes": wait_for_a_create_never_sent,
}
