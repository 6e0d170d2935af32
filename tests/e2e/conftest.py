"""Fixtures of the end-to-end tests.

    site      a shell whose jobs run in both settings in turn: on one host, and across two
    local     a shell for jobs on one host
    head      a shell on the cluster's launch host, for commands that name their own hosts
    mock_hosts     like `head`, but without root: a mock ssh runs every host on this machine
    cluster   the hosts behind `head`: head and n1 to n4
    slurm     `head`, with Slurm running on the cluster
    shared_slurm   the same, but Slurm is not restarted, and its TaskProlog runs the test's $TASK_PROLOG
    grid_engine    `head`, with Grid Engine running on the cluster
    user1, user2   like `head`, but the shells of two ordinary users

A test that takes `slurm` or `shared_slurm` gets the mark `slurm`, by which tools/test-slurm selects it.
One that starts Slurm itself must be given that mark.

A test that passes is then checked for having left nothing behind on any host.
"""

import os

import pytest

from cluster import Cluster, LocalHosts, ThisMachine
from harness import Site
from harness.users import UserSite
from programs import RANKRUN, Unavailable

CLUSTER_SIZE = 4
PASSED = pytest.StashKey[bool]()


def pytest_sessionstart():
    if not os.access(RANKRUN, os.X_OK):
        raise pytest.UsageError(f"{RANKRUN} does not exist; build it, or set RANKRUN")
    os.umask(0o022)  # Some tests run ranks as another user.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"slurm", "shared_slurm"} & set(item.fixturenames):
            item.add_marker("slurm")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """Skips a test for which the machine lacks something. In CI, every skip is a failure."""
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr}"
    if call.when == "call":
        item.stash[PASSED] = report.passed


@pytest.fixture(scope="session")
def cluster():
    with Cluster(CLUSTER_SIZE) as hosts:
        yield hosts


@pytest.fixture(scope="session")
def launch_host(request):
    """The cluster if there can be one, and otherwise this machine."""
    try:
        machine = request.getfixturevalue("cluster")
    except Unavailable:
        machine = ThisMachine()
        request.addfinalizer(machine.__exit__)
    return machine


@pytest.fixture(scope="session")
def local_hosts():
    with LocalHosts() as hosts:
        yield hosts


@pytest.fixture(scope="session")
def several_hosts(request):
    """The cluster if there can be one, and otherwise the hosts of the mock ssh."""
    try:
        return request.getfixturevalue("cluster")
    except Unavailable:
        return request.getfixturevalue("local_hosts")


def checked(request, site):
    try:
        yield site
        if request.node.stash.get(PASSED, False):
            site.wait_until_clean()
    finally:
        site.close()


@pytest.fixture(params=["one_host", "across_hosts"])
def site(request):
    across_hosts = request.param == "across_hosts"
    machine = request.getfixturevalue("several_hosts" if across_hosts else "launch_host")
    yield from checked(request, Site(machine, across_hosts))


@pytest.fixture
def local(request, launch_host):
    yield from checked(request, Site(launch_host))


@pytest.fixture
def head(request, cluster):
    yield from checked(request, Site(cluster))


@pytest.fixture
def mock_hosts(request, local_hosts):
    yield from checked(request, Site(local_hosts))


@pytest.fixture
def user1(request, cluster):
    yield from checked(request, UserSite(cluster, "user1"))


@pytest.fixture
def user2(request, cluster):
    yield from checked(request, UserSite(cluster, "user2"))


@pytest.fixture
def slurm(cluster, head):
    cluster.start_slurm()
    return head


@pytest.fixture
def shared_slurm(cluster, head):
    prolog = cluster.folder / "slurm" / "task-prolog"
    prolog.write_text('#!/bin/sh\n[ -z "$TASK_PROLOG" ] || exec "$TASK_PROLOG"\n')
    prolog.chmod(0o755)
    cluster.ensure_slurm({"extra.conf": f"TaskProlog={prolog}\n"})
    yield head
    cluster.run("head", "scancel --quiet --partition=all")


@pytest.fixture
def grid_engine(cluster, head):
    cluster.ensure_grid_engine()
    yield head
    cluster.run("head", "qdel -u root >/dev/null || true")
