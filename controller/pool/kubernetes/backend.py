"""Pods on a Kubernetes cluster. One watch keeps them all in view, however many there are."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager

from controller.config.settings import PoolSettings
from controller.pool.backend import STOP_GRACE_S, BackendError, Observation
from controller.pool.kubernetes import manifests
from controller.pool.kubernetes.client import KubernetesClient, KubernetesError, connect
from controller.pool.kubernetes.manifests import Json, observation_of

_TEMPLATE_EVERY_S = 5


class KubernetesBackend:
    shared = True
    _api: KubernetesClient

    def __init__(self, settings: PoolSettings, wake: asyncio.Event) -> None:
        self.pool = f"{settings.namespace}/{settings.pod_template}"
        self.name_prefix = settings.pod_template
        self.revision = ""
        self.most_starting = settings.max_pods
        self.most_per_round = settings.kubernetes_calls_per_s
        self.token_suffix = settings.pod_key
        self._settings = settings
        self._wake = wake
        self._selector = f"{manifests.POOL_LABEL}={settings.pod_template}"
        self._template: Json = {}
        self._pods: dict[str, Observation] = {}
        self._followers: list[asyncio.Task[None]] = []

    @asynccontextmanager
    async def open(self, known: Collection[str]) -> AsyncIterator[None]:
        settings = self._settings
        async with connect(settings.namespace, settings.kubernetes_calls_per_s) as self._api:
            await self._read_template()
            found = await self._api.call("GET", "/pods", labelSelector=self._selector)
            self._pods = {p["metadata"]["name"]: observation_of(p) for p in found["items"]}
            self._followers = [
                asyncio.create_task(self._follow_pods(found["metadata"]["resourceVersion"])),
                asyncio.create_task(self._follow_template()),
            ]
            try:
                yield
            finally:
                for follower in self._followers:
                    follower.cancel()
                await asyncio.gather(*self._followers, return_exceptions=True)

    def observations(self) -> Mapping[str, Observation]:
        # Nothing is decided on a view that has stopped moving. The backend is opened again.
        for follower in self._followers:
            if follower.done():
                raise BackendError(str(follower.exception()))
        return dict(self._pods)

    async def start(self, name: str, token: str) -> None:
        # The kubelet fills in the key from its Secret.
        token += "$(DESKFLEET_POD_KEY)" if self.token_suffix else ""
        # The watch may tell of the pod, and even of its end, before this call returns.
        expected = self._pods[name] = Observation()
        try:
            await self._api.call("POST", "/pods", manifests.pod_from(self._template, name, token))
        except BackendError:
            if self._pods.get(name) is expected:
                del self._pods[name]
            raise

    async def stop(self, name: str) -> None:
        await self._change("DELETE", name, {"gracePeriodSeconds": STOP_GRACE_S})

    async def protect(self, name: str) -> None:
        await self._change("PATCH", name, {"metadata": {"annotations": manifests.PROTECTED}})

    async def drain(self) -> None:
        """These pods outlive their controller."""

    async def _change(self, method: str, name: str, body: Json) -> None:
        try:
            await self._api.call(method, f"/pods/{name}", body)
        except KubernetesError as error:
            if error.code != 404:
                raise

    async def _read_template(self) -> None:
        self._template = await self._api.call("GET", f"/podtemplates/{self._settings.pod_template}")
        self.revision = manifests.revision_of(self._template)

    async def _follow_template(self) -> None:
        while True:
            await asyncio.sleep(_TEMPLATE_EVERY_S)
            await self._read_template()

    async def _follow_pods(self, version: str) -> None:
        while True:
            async for event in self._api.watch(
                "/pods", labelSelector=self._selector, resourceVersion=version
            ):
                pod = event["object"]
                version = pod["metadata"]["resourceVersion"]
                if event["type"] == "DELETED":
                    self._pods.pop(pod["metadata"]["name"], None)
                elif event["type"] != "BOOKMARK":
                    self._pods[pod["metadata"]["name"]] = observation_of(pod)
                self._wake.set()
