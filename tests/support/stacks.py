"""Small stacks and resources to build tests from."""

ROLE = "arn:aws:iam::123456789012:role/sagemaker"
ZONES = ["us-central1-a", "us-central1-b", "us-central1-c"]


def stack(name="t", /, top=None, **resources):
    return {"name": name, "resources": resources, **(top or {})}


def account(**fields):
    return {"kind": "gcp.service_account", **fields}


def address(**fields):
    return {"kind": "gcp.address", **fields}


def cluster(**fields):
    return {"kind": "gke.cluster", "locations": ["us-central1-a"], **fields}


def pool(zones=ZONES[:1], gpu="nvidia-l4", **fields):
    candidates = [{"gpu": gpu, "zones": list(zones)}]
    return {"kind": "gke.node_pool", "cluster": "main", "candidates": candidates, **fields}


def model(region="us-east-1", tag="1"):
    return {"image": f"123456789012.dkr.ecr.{region}.amazonaws.com/chat:{tag}", "role": ROLE}


def endpoint(types=("ml.g5.xlarge",), **fields):
    candidates = [{"region": "us-east-1", "instance_types": list(types)}]
    return {"kind": "sagemaker.endpoint", "model": model(), "candidates": candidates, **fields}


def scaling(**fields):
    load = {"name": "load", "target": 70, "metric": "SageMakerVariantInvocationsPerInstance"}
    return {"kind": "sagemaker.scaling", "endpoint": "chat", "max": 4, "policies": [load], **fields}


def every_kind(name="t"):
    return stack(
        name,
        nodes=account(roles=["roles/container.defaultNodeServiceAccount"]),
        ingress=address(),
        main=cluster(service_account="${nodes.email}"),
        gpus=pool(),
        chat=endpoint(),
        load=scaling(),
    )


def out(*places, type="nvidia-l4", **rule):
    """Stock rules for a scenario."""
    return [{"place": place, "type": type, **rule} for place in places]
