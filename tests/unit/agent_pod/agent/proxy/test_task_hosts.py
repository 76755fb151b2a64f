"""Which hosts a task gets when it lists none. Addresses are only values: nothing is dialled."""

from ipaddress import ip_address

import pytest
import yaml
from pydantic import ValidationError

from agent_pod.agent.proxy.host_policy import HostPolicy, Target
from agent_pod.agent.proxy.task_hosts import advice_on_hosts, allowed_hosts
from deskfleet.schema.hosts import hosts_in_line
from deskfleet.schema.task import Task

FILE = {"path": "a.csv", "text": ""}


def task(**fields):
    return Task(instruction="Do it.", **fields)


@pytest.mark.parametrize(
    ("fields", "hosts"),
    [
        ({}, ["public"]),
        ({"secrets": ["PW"]}, []),
        ({"files": [FILE]}, []),
        ({"start_url": "file:///home/user/a.html"}, []),
        ({"start_url": "https://u:p@ERP.test./a"}, ["erp.test:443", "erp.test:80"]),
        ({"start_url": "http://bücher.test/"}, ["xn--bcher-kva.test:80", "xn--bcher-kva.test:443"]),
        ({"start_url": "http://127.0.0.1:8000/"}, ["127.0.0.1:8000"]),
        ({"start_url": "https://[fd12::1]:8443/"}, ["[fd12::1]:8443"]),
        ({"start_url": "http://169.254.169.254/"}, []),
        ({"start_url": "http://*.test/"}, []),
        ({"start_url": "http://a.test:99999/"}, []),
        ({"start_url": "http://public:81/"}, ["public:81"]),
        ({"secrets": ["PW"], "secret_hosts": {"PW": "sso.test"}}, ["sso.test"]),
        ({"secrets": ["PW"], "allow_hosts": ["public"]}, ["public"]),
        ({"start_url": "https://erp.test/", "allow_hosts": []}, []),
    ],
)
def test_a_task_with_something_to_lose_reaches_only_what_it_names(fields, hosts):
    assert allowed_hosts(task(**fields)) == hosts
    stranger = HostPolicy(hosts).may_dial(Target("other.test", 443), ip_address("93.184.216.34"))
    assert stranger == (hosts == ["public"])


def test_the_line_to_paste_allows_what_was_allowed_and_what_was_refused():
    refused = [Target("cdn.test", 443), Target("fd12::1", 80), Target("169.254.169.254", 80)]
    advice = advice_on_hosts(task(start_url="http://erp.test:8080/"), refused)
    pasted = task(**yaml.safe_load(advice[advice.index("allow_hosts:") :])).allow_hosts
    assert pasted == hosts_in_line(advice) == ["erp.test:8080", "cdn.test:443", "[fd12::1]:80"]


@pytest.mark.parametrize(
    ("hosts", "cause"),
    [
        ({"OTHER": "a.test"}, "does not list"),
        ({"PW": "public"}, "name each"),
        ({"PW": "a/b"}, "not a host"),
    ],
)
def test_secret_hosts_that_cannot_work_are_refused(hosts, cause):
    with pytest.raises(ValidationError, match=cause):
        task(secrets=["PW"], secret_hosts=hosts)
