"""Each test runs with both clients, against the sidecars that test/interop/clients starts."""

import asyncio
import inspect
import os
import uuid

import pytest

import postern


class Awaited:
    """An AsyncClient whose every call is run to its end."""

    def __init__(self, runner, client):
        self.runner, self.client = runner, client

    def with_options(self, **options):
        return Awaited(self.runner, self.client.with_options(**options))

    def __getattr__(self, name):
        method = getattr(self.client, name)
        assert inspect.iscoroutinefunction(method)
        return lambda *args, **kwargs: self.runner.run(method(*args, **kwargs))


@pytest.fixture
def unique():
    """The test's session, and a name for its keys and tasks."""
    return uuid.uuid4().hex


@pytest.fixture(params=["sync", "async"])
def connect(request, unique):
    async def awaited(address, **options):
        return Awaited(runner, postern.AsyncClient(address, **options))

    def connect(name):
        address, options = os.environ[name], {"session": unique, "timeout": 120}
        sync = request.param == "sync"
        client = postern.Client(address, **options) if sync else runner.run(awaited(address, **options))
        request.addfinalizer(client.close)
        return client

    runner = asyncio.Runner()
    request.addfinalizer(runner.close)
    return connect


@pytest.fixture
def clerk(connect):
    return connect("CLERK")


@pytest.fixture
def boss(connect):
    return connect("BOSS")


@pytest.fixture
def runs(clerk):
    """Counts this test's calls that have reached the tool server."""
    return lambda: clerk.call("shop/runs").value


@pytest.fixture
def denied():
    def denied(reason, method, *args, **kwargs):
        with pytest.raises(postern.Denied) as caught:
            method(*args, **kwargs)
        assert caught.value.reason == reason
        return caught.value

    return denied
