"""What the caller may do in a project, and which of its APIs are on."""

from fnmatch import fnmatchcase

from moorage.sim.gcp.conventions import listing
from moorage.sim.gcp.errors import Explained
from moorage.sim.gcp.project import Project
from moorage.sim.gcp.routing import ApiCall, Routes
from moorage.sim.wire import Json

routes = Routes("cloudresourcemanager", "/v[13]/projects/{project}")


@routes.on("projects.testIamPermissions", "POST", ":testIamPermissions")
def held_permissions(project: Project, call: ApiCall) -> Json:
    """No other call obeys the answer, as with a permission that is granted on one resource."""
    missing = project.settings.missing_permissions
    asked = call.body.get("permissions", [])
    return listing("permissions", [p for p in asked if not any(fnmatchcase(p, m) for m in missing)])


def require_enabled(project: Project, service: str) -> None:
    if service in project.settings.disabled_apis:
        message = (
            f"{service}.googleapis.com has not been used in project {project.number} before or it "
            "is disabled."
        )
        raise Explained(403, "PERMISSION_DENIED", message, "SERVICE_DISABLED")
