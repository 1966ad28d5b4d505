"""The SageMaker operator's HostingDeployment and HostingAutoscalingPolicy."""

from moorage.stackfile.importers import sagemaker
from moorage.stackfile.importers.foreign import Fields, present
from moorage.stackfile.importers.sagemaker import Hosting, Manifest, Target, aws_spelling
from moorage.stackfile.source_map import Table
from moorage.stackfile.suggestions import choose_from, shown

_DEFAULT_POLICY = "SageMakerEndpointInvocationScalingPolicy"
_NAME_LENGTH = 63


def read(manifests: list[Manifest], hosting: Hosting) -> None:
    for manifest in manifests:
        with hosting.draft.collecting():
            spec = manifest.spec()
            spec.drop("sageMakerEndpoint", "set AWS_ENDPOINT_URL to call another API address")
            if manifest.kind == "HostingDeployment":
                _deployment(manifest, spec, hosting)
            elif sagemaker.scales_instances(spec):
                _autoscaling(spec, hosting)


def _deployment(manifest: Manifest, spec: Fields, hosting: Hosting) -> None:
    region, name = spec.required("region"), _endpoint_name(manifest, spec)
    for field in ("retainAllVariantProperties", "excludeRetainedVariantProperties"):
        spec.drop(field, "moorage decides what an update keeps")
    models: dict[str, Table] = {}
    for fields in spec.each("models"):
        if (alias := fields.required("name")) in models:
            raise fields.error("name", f"two models are named {shown(alias)}", "rename one")
        models[alias] = _model(fields)
    variants, unused = [], dict.fromkeys(models)
    for fields in spec.each("productionVariants"):
        if (alias := fields.required("modelName")) not in models:
            message = f"no model under `models` is named {shown(alias)}"
            raise fields.error("modelName", message, choose_from(alias, models))
        unused.pop(alias, None)
        variants.append(sagemaker.variant(fields, models[alias]))
    if not variants:
        raise spec.missing("productionVariants")
    for alias in unused:
        spec.warn("models", f"not carried over: no variant uses {shown(alias)}")
    rest = {"name": name, "tags": sagemaker.tags(spec), "api": aws_spelling(spec.take_rest())}
    hosting.add_endpoint(manifest, region, variants, rest)


def _endpoint_name(manifest: Manifest, spec: Fields) -> str | None:
    if name := spec.text("endpointName") or manifest.fields.text("status.endpointName"):
        return name
    if uid := manifest.fields.text("metadata.uid"):
        suffix = "-" + uid.replace("-", "")
        return manifest.name[: _NAME_LENGTH - len(suffix)] + suffix
    message = "not given, so the endpoint gets a new name"
    spec.warn("endpointName", message, "for a live one, use the output of `kubectl get -o yaml`")
    return None


def _model(fields: Fields) -> Table:
    containers = [
        sagemaker.container(each, "modelDataUrl", each.pairs("environment"))
        for each in fields.each("containers")
    ]
    if len(containers) > 1:
        fields.drop("primaryContainer", "the operator ignored it too, as there are several")
    fields.take("primaryContainer")  # A lone container is the primary one.
    return sagemaker.model(fields, fields.take("executionRoleArn"), containers)


def _autoscaling(spec: Fields, hosting: Hosting) -> None:
    region, name = spec.required("region"), spec.text("policyName") or _DEFAULT_POLICY
    if not (variants := spec.each("resourceId")):
        raise spec.missing("resourceId")
    for variant in variants:
        target = Target(region, variant.required("endpointName"), variant.required("variantName"))
        variant.finish()
        own = spec.copy()
        suspended = present({"suspendedState": own.take("suspendedState")})
        hosting.set_bounds(target, own, aws_spelling(suspended))
        hosting.add_policy(target, own, name)
