"""A simulated network plugin: the cluster's NetworkPolicies, as nftables rules in its own network.

The kernel drops real packets, but what a policy means is this file's reading of the API reference.
It knows IPv4 and numbered ports.
"""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.cluster.kube import inside, tool

_CLEAR = "table ip policies\ndelete table ip policies\n"


@contextmanager
def enforcing(*, knows_end_port=True):
    stop, applied = threading.Event(), None

    def update():
        nonlocal applied
        found = tool("kubectl", "get", "namespaces,pods,networkpolicies", "-A", "-o", "json")
        table = _Rules(json.loads(found)["items"], knows_end_port).table()
        if table != applied:
            inside("nft", "-f", "-", input=_CLEAR + table)
            applied = table

    def follow():
        while not stop.wait(1):
            update()

    update()
    with ThreadPoolExecutor() as pool:
        following = pool.submit(follow)
        try:
            yield
        finally:
            stop.set()
            following.result()
            inside("nft", "-f", "-", input=_CLEAR)


def _selects(selector, each):
    labels = each["metadata"].get("labels", {})
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        (labels.get(term["key"]) in term["values"])
        == {"In": True, "NotIn": False}[term["operator"]]
        for term in selector.get("matchExpressions", [])
    )


class _Rules:
    def __init__(self, objects, knows_end_port):
        self.knows_end_port = knows_end_port
        self.namespaces, pods, self.policies = (
            [each for each in objects if each["kind"] == kind]
            for kind in ("Namespace", "Pod", "NetworkPolicy")
        )
        self.pods = [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]

    def table(self):
        """Traffic to the node is input. Between pods it is forwarded, after a Service's NAT."""
        hooks = [("Egress", "input"), ("Egress", "forward"), ("Ingress", "forward")]
        chains = [
            f"chain {kind}_{hook} {{\ntype filter hook {hook} priority 0\n"
            f"ct state established,related accept\n{self.chain(kind)}\n}}\n"
            for kind, hook in hooks
        ]
        return f"table ip policies {{\n{''.join(chains)}}}\n"

    def chain(self, kind):
        own, other, key = (
            ("saddr", "daddr", "to") if kind == "Egress" else ("daddr", "saddr", "from")
        )
        accepts, drops = [], []
        for policy in self.policies:
            spec, namespace = policy["spec"], policy["metadata"]["namespace"]
            if kind not in spec["policyTypes"]:
                continue
            for address in self.addresses(spec["podSelector"], [namespace]):
                drops.append(f"ip {own} {address} drop")
                accepts += [
                    f"ip {own} {address} {peer} {port} accept"
                    for rule in spec.get(kind.lower(), [])
                    for peer in self.peers(rule.get(key), namespace, other)
                    for port in list(map(self.port, rule.get("ports", []))) or [""]
                ]
        return "\n".join(accepts + drops)

    def addresses(self, selector, namespaces):
        return [
            pod["status"]["podIP"]
            for pod in self.pods
            if "podIP" in pod["status"]
            and pod["metadata"]["namespace"] in namespaces
            and _selects(selector, pod)
        ]

    def peers(self, peers, namespace, side):
        if not peers:
            yield ""
        for peer in peers or []:
            if block := peer.get("ipBlock"):
                if ":" not in block["cidr"]:
                    ranges = [block["cidr"], *(f"!= {each}" for each in block.get("except", []))]
                    yield " ".join(f"ip {side} {each}" for each in ranges)
                continue
            names = [namespace]
            if (wanted := peer.get("namespaceSelector")) is not None:
                names = [n["metadata"]["name"] for n in self.namespaces if _selects(wanted, n)]
            for address in self.addresses(peer.get("podSelector", {}), names):
                yield f"ip {side} {address}"

    def port(self, port):
        end = f"-{port['endPort']}" if self.knows_end_port and "endPort" in port else ""
        return f"{port['protocol'].lower()} dport {port['port']}{end}"
