"""Changing the simulated cloud behind moorage's back, as a person or another tool would."""

import boto3
import requests

_ROOTS = {
    "container": "v1/projects/{project}",
    "iam": "v1/projects/{project}",
    "compute": "compute/v1/projects/{project}",
}


def google(sim, method, path, body=None, *, api="container", project="demo-project"):
    reply = requests.request(
        method,
        f"{sim.url}/{_ROOTS[api].format(project=project)}/{path}".replace("/:", ":"),
        json=body,
        headers={"Authorization": f"Bearer {sim.environment()['CLOUDSDK_AUTH_ACCESS_TOKEN']}"},
        timeout=30,
    )
    assert reply.ok, reply.text
    return reply.json()


def aws(sim, service, region="us-east-1"):
    return boto3.client(
        service,
        region_name=region,
        endpoint_url=sim.url,
        aws_access_key_id="fake",
        aws_secret_access_key="fake",
    )
