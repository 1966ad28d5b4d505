"""EKS resources to build tests from."""

EAST, WEST = "us-east-1", "us-west-2"
ROLE = "arn:aws:iam::123456789012:role/eks"
G6 = "g6.xlarge"


def subnets(letters="ab", region=EAST):
    return [f"subnet-{region}{letter}" for letter in letters]


def location(region=EAST, letters="ab", **fields):
    return {"region": region, "subnets": subnets(letters, region), **fields}


def eks_cluster(**fields):
    return {"kind": "eks.cluster", "role": ROLE, "locations": [location()], **fields}


def node_group(**fields):
    return {"kind": "eks.node_group", "cluster": "main", "role": ROLE, "candidates": G6, **fields}
