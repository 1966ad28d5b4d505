"""Service accounts, and the policies on them and on the project."""

import re

from moorage.sim.gcp.context import Account
from moorage.sim.gcp.conventions import check_name, digest, page
from moorage.sim.gcp.errors import invalid, not_found
from moorage.sim.gcp.policy import CONDITIONS_VERSION, Grant, Policy, grants_in
from moorage.sim.gcp.project import Project
from moorage.sim.gcp.routing import ApiCall, Routes
from moorage.sim.gcp.schema import check_fields, field
from moorage.sim.ledger import Resource
from moorage.sim.wire import Json, Refusal

accounts = Routes("iam", "/v1/projects/{project}/serviceAccounts")
projects = Routes("cloudresourcemanager", "/v[13]/projects/{project}")

TEXT_LIMITS = {"displayName": 100, "description": 256}
ACCOUNT_FIELDS = "name projectId uniqueId email etag oauth2ClientId disabled " + " ".join(
    TEXT_LIMITS
)


def _find(project: Project, call: ApiCall) -> Account:
    email = call.path["name"]
    if project.is_account_visible(email):
        return project.accounts[email]
    if email in project.accounts and project.settings.unseen_account_status == 403:
        message = "Permission 'iam.serviceAccounts.get' denied on resource (or it may not exist)."
        raise Refusal(403, "PERMISSION_DENIED", message)
    raise not_found("Unknown service account")


def _texts(call: ApiCall) -> Json:
    given: Json = field(call.body, "serviceAccount", {})
    check_fields(given, ACCOUNT_FIELDS)
    texts = {name: field(given, name, "") for name in TEXT_LIMITS}
    for name, limit in TEXT_LIMITS.items():
        if len(texts[name].encode()) > limit:
            raise invalid(f"The {name} must be at most {limit} bytes long.")
    return {name: text for name, text in texts.items() if text}


@accounts.on("serviceAccounts.create", "POST")
def create(project: Project, call: ApiCall) -> Json:
    check_fields(call.body, "accountId serviceAccount")
    name, world = field(call.body, "accountId", ""), project.world
    check_name("accountId", name, shortest=6, longest=30)
    email = f"{name}@{project.id}.iam.gserviceaccount.com"
    if email in project.accounts:
        message = f"Service account {name} already exists within project projects/{project.id}."
        raise Refusal(409, "ALREADY_EXISTS", message)
    unique_id = str(10**20 + int.from_bytes(digest([email, world.clock.now])[:8]))
    body = _texts(call) | {
        "name": f"projects/{project.id}/serviceAccounts/{email}",
        "projectId": project.id,
        "uniqueId": unique_id,
        "email": email,
        "etag": "MDEwMjE5MjA=",
        "oauth2ClientId": unique_id,
    }
    resource = world.records.add(Resource("gcp.service_account", name, "global", "enabled", body))
    visible_at = world.clock.now + project.durations.visibility
    project.accounts[email] = Account(resource, Policy(world.records, email, []), visible_at)
    return body


@accounts.on("serviceAccounts.get", "GET", "/{name}")
def get(project: Project, call: ApiCall) -> Json:
    return _find(project, call).resource.body


@accounts.on("serviceAccounts.list", "GET")
def list_accounts(project: Project, call: ApiCall) -> Json:
    visible = [
        each.resource.body
        for key, each in project.accounts.items()
        if project.is_account_visible(key)
    ]
    size = call.request.parameter("pageSize", "20")
    return page("accounts", visible, call.request.parameter("pageToken"), size, largest=100)


@accounts.on("serviceAccounts.patch", "PATCH", "/{name}")
def patch(project: Project, call: ApiCall) -> Json:
    body, texts = _find(project, call).resource.body, _texts(call)
    mask = field(call.body, "updateMask", "").replace("display_name", "displayName").split(",")
    if not set(mask) <= TEXT_LIMITS.keys():
        raise invalid("The update mask must name display_name, description or both.")
    for name in mask:
        body.pop(name, None)
    body |= {name: text for name, text in texts.items() if name in mask}
    return body


@accounts.on("serviceAccounts.delete", "DELETE", "/{name}")
def delete(project: Project, call: ApiCall) -> Json:
    account = _find(project, call)
    body = account.resource.body
    del project.accounts[body["email"]]
    account.policy.write([])
    project.world.records.remove(account.resource)
    for policy in (project.policy, *(other.policy for other in project.accounts.values())):
        policy.orphan(body["email"], body["uniqueId"])
    return {}


@accounts.on("serviceAccounts.getIamPolicy", "POST", "/{name}:getIamPolicy")
def get_account_policy(project: Project, call: ApiCall) -> Json:
    return _read(_find(project, call).policy, call)


@accounts.on("serviceAccounts.setIamPolicy", "POST", "/{name}:setIamPolicy")
def set_account_policy(project: Project, call: ApiCall) -> Json:
    return _write(project, _find(project, call).policy, call)


@projects.on("projects.get", "GET")
def get_project(project: Project, call: ApiCall) -> Json:
    if call.request.path.startswith("/v3/"):
        return {"name": f"projects/{project.number}", "projectId": project.id, "state": "ACTIVE"}
    return {"projectNumber": project.number, "projectId": project.id, "lifecycleState": "ACTIVE"}


@projects.on("projects.getIamPolicy", "POST", ":getIamPolicy")
def get_project_policy(project: Project, call: ApiCall) -> Json:
    return _read(project.policy, call)


@projects.on("projects.setIamPolicy", "POST", ":setIamPolicy")
def set_project_policy(project: Project, call: ApiCall) -> Json:
    return _write(project, project.policy, call)


def _read(policy: Policy, call: ApiCall) -> Json:
    in_query = call.request.parameter("options.requestedPolicyVersion") == str(CONDITIONS_VERSION)
    options: Json = field(call.body, "options", {})
    return policy.read(
        CONDITIONS_VERSION if in_query else field(options, "requestedPolicyVersion", 1)
    )


def _write(project: Project, policy: Policy, call: ApiCall) -> Json:
    check_fields(call.body, "policy updateMask")
    wanted: Json = field(call.body, "policy", {})
    check_fields(wanted, "version etag bindings auditConfigs")
    policy.check_etag(field(wanted, "etag", ""))
    grants, version = grants_in(field(wanted, "bindings", [])), field(wanted, "version", 1)
    if version != CONDITIONS_VERSION and any(grant.condition != "null" for grant in grants):
        raise invalid(f"Specified policy version ({version}) must be at least 3 for conditions.")
    for grant in grants:
        if grant not in policy.grants:
            _check_grant(project, grant)
    policy.write(grants)
    return policy.read(version)


def _check_grant(project: Project, grant: Grant) -> None:
    named = re.fullmatch(r"((projects|organizations)/[^/]+/)?roles/[\w.]+", grant.role)
    if not named or "_withcond_" in grant.role:
        raise invalid(f"Role {grant.role} is not supported for this resource.")
    kind, _, identity = grant.member.partition(":")
    if not identity and kind not in ("allUsers", "allAuthenticatedUsers"):
        raise invalid(f"The member {grant.member} is of an unknown type.")
    if project.is_account_unknown(identity):
        raise invalid(f"Service account {identity} does not exist.")
    pool = f"{project.id}.svc.id.goog"
    if identity.startswith(f"{pool}[") and not project.has_identity_pool:
        raise invalid(f"Identity Pool does not exist ({pool}).")
