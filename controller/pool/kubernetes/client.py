"""Calls to the Kubernetes API, at a bounded rate.

Objects stay plain JSON. The client's typed models would cost far more CPU for each pod event, and
would drop any field of the operator's template that is newer than they are.
"""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from asyncio_throttle import Throttler  # type: ignore[attr-defined]
from kubernetes.aio import client, config

from controller.pool.backend import BackendError
from controller.pool.kubernetes.manifests import Json

_TIMEOUT_S = 10
_WATCH_S = 60


class KubernetesError(BackendError):
    def __init__(self, status: Json) -> None:
        super().__init__(f"Kubernetes refused: {status.get('message')}")
        self.code = status.get("code")


class KubernetesClient:
    """The core API of one namespace."""

    def __init__(self, api: client.ApiClient, namespace: str, throttler: Throttler) -> None:
        self._api = api
        self._base = f"/api/v1/namespaces/{namespace}"
        self._throttler = throttler

    async def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        async with self._request(method, path, body, query, _TIMEOUT_S) as response:
            answer: Json = await response.json()
            return answer

    async def watch(self, path: str, **query: Any) -> AsyncIterator[Json]:
        """Events, until the server ends the watch. A silent connection is an error in the end."""
        query |= {"watch": True, "allowWatchBookmarks": True, "timeoutSeconds": _WATCH_S}
        async with self._request("GET", path, None, query, _WATCH_S + _TIMEOUT_S) as response:
            async for line in response.content:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise KubernetesError(event["object"])
                yield event

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: Json | None, query: Json, timeout_s: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        await self._throttler.acquire()  # type: ignore[no-untyped-call]
        request = await self._api.param_serialize(
            method,
            self._base + path,
            query_params=list(query.items()),
            header_params={"Content-Type": kind, "Accept": "application/json"},
            body=body,
            auth_settings=["BearerToken"],
        )
        try:
            sent = await self._api.call_api(*request, _request_timeout=timeout_s)
            async with sent.response as response:
                if not response.ok:
                    raise KubernetesError(await response.json())
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "no answer in time"
            raise BackendError(f"The Kubernetes API cannot be reached: {cause}") from error


@asynccontextmanager
async def connect(namespace: str, calls_per_s: int) -> AsyncIterator[KubernetesClient]:
    """As the pod's service account, or outside a cluster with the user's kubeconfig."""
    configuration = client.Configuration()
    try:
        if "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
        else:
            await config.load_kube_config(client_configuration=configuration)  # type: ignore[no-untyped-call]
    except config.ConfigException as error:
        raise BackendError(f"There are no Kubernetes credentials: {error}") from error
    # A company proxy is for the way out of the cluster.
    configuration.client_session_kwargs = {"trust_env": False}
    async with client.ApiClient(configuration) as api:
        yield KubernetesClient(api, namespace, Throttler(calls_per_s))
