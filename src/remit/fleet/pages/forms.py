"""A form is posted to `/do/ACTION`, and has that action's ids and body as its fields."""

import re
from typing import Any

from starlette.responses import JSONResponse, Response

from remit.fleet.control.actions import environments, policies
from remit.fleet.control.plane import Action, Row
from remit.fleet.pages.site import Visit, local, render


def submit(action: Action, visit: Visit) -> Response:
    """`?to=` is the page to go to next, in which `{id}` stands for the id of what was made."""
    form: dict[str, list[str]] = visit.request.state.form
    ids = {name: form.pop(name, [""])[0] for name in action.objects}
    result = visit.ask(action.function, body=_body(action, form), **ids)
    if action.function is environments.create_code:
        return render("code.html", code=result)
    if action.function in (policies.create_policy, policies.edit_policy):
        visit.ask(policies.validate_policy, policy=result["id"])
    wanted = visit.query.get("to")
    return JSONResponse({"location": wanted and local(wanted.replace("{id}", result.get("id", "")))})


def _body(action: Action, form: dict[str, list[str]]) -> Row:
    """A field that was left empty is left out. A list is ticked boxes, or has an item on each line."""
    schema: dict[str, Any] = action.given[1].model_json_schema() if action.given else {}
    body: Row = {name: values[-1] for name, values in form.items()}
    for name, each in schema.get("properties", {}).items():
        if each.get("type") == "array" and (name in form or name in schema.get("required", ())):
            between = r"[\s,%]" if each["items"].get("type") == "integer" else r"\n"
            items = (item.strip() for value in form.get(name, ()) for item in re.split(between, value))
            body[name] = list(filter(None, items))
    return body
