"""The agents among a Kubernetes cluster's pods. Only the API server is asked, and only to list pods."""

import json
import os
from collections.abc import Iterator
from typing import Any

from remit.core import extras, limits
from remit.core.errors import RemitError
from remit.core.home import users_home
from remit.core.redaction import recordable
from remit.discovery import settings
from remit.discovery.assets import Search
from remit.discovery.connectors.recognising import image_names, program_names, recognise
from remit.discovery.settings import items, table, word

_PAGE = 250
_PAGES = 1000


def collect(search: Search) -> None:
    for pod in _pods(search) if search.scope.kubernetes else ():
        containers = items(pod, "spec", "containers")
        images = [word(each, "image") or "" for each in containers]
        names = [name for image in images for name in image_names(image)]
        names += [name for each in containers for name in program_names(items(each, "command") + items(each, "args"))]
        if not (found := recognise(names, table(pod, "metadata", "labels"))):
            continue
        name, namespace = word(pod, "metadata", "name"), word(pod, "metadata", "namespace")
        account, path = word(pod, "spec", "serviceAccountName"), f"kubernetes:{namespace}/{name}"
        is_privileged = any(table(each, "securityContext").get("privileged") for each in containers)
        asset = search.add(
            "pod",
            name,
            path,
            None,
            images=list(map(recordable, images)),
            state=word(pod, "status", "phase"),
            privileged=is_privileged,
            **found,
        )
        if account:
            asset.note("declared", f"service account {account}", f"the spec of {path}")
        variables = {each["name"]: each.get("value") for container in containers for each in items(container, "env")}
        settings.flag_tokens(asset, variables, f"the spec of {path}")


def _pods(search: Search) -> Iterator[dict[str, Any]]:
    try:
        from kubernetes import client, config
    except ImportError:
        raise extras.missing("kubernetes", "Kubernetes") from None
    environment, following = search.environment, None
    file = environment.get("KUBECONFIG") or os.path.join(users_home(environment), ".kube/config")
    try:
        configuration = client.Configuration()
        if "KUBERNETES_SERVICE_HOST" in environment and not os.path.exists(file):
            config.load_incluster_config(configuration)
        else:
            config.load_kube_config(file, search.scope.context, configuration, persist_config=False)
        configuration.retries = 0
        with client.ApiClient(configuration) as connection:
            for _ in range(_PAGES):
                answer = client.CoreV1Api(connection).list_pod_for_all_namespaces(
                    limit=_PAGE, _continue=following, _preload_content=False, _request_timeout=limits.DISCOVERY_SECONDS
                )
                page = json.loads(answer.read(limits.DISCOVERY_OUTPUT_BYTES))
                yield from items(page, "items")
                if not (following := word(page, "metadata", "continue")):
                    return
    except client.ApiException as error:
        raise RemitError(f"The cluster refused to list pods: {error.status} {error.reason}") from None
    except Exception as error:  # noqa: BLE001 - the client lets through the errors of YAML, TLS, urllib3 and login helpers.
        # A YAML error quotes the file, which holds credentials.
        cause = str(error) if isinstance(error, config.ConfigException) else type(error).__name__
        raise RemitError(f"The cluster of {file} cannot be read ({cause})") from None
    raise RemitError(f"The cluster has more than {_PAGE * _PAGES:,} pods")
