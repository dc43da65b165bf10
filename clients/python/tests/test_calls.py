import importlib.resources
import os
import pickle
import re
from decimal import Decimal
from pathlib import Path

import grpc
import pytest

import postern
from postern import Reason
from postern._client import target


def test_lists_visible_tools_and_names_the_service_that_is_down(clerk):
    tools = clerk.tools()
    names = {t.name for t in tools}
    assert "shop/write" in names and not names & {"shop/hidden", "shop/ship"}
    assert [p.service for p in tools.problems] == ["depot"]
    read, runs = sorted(clerk.tools("shop", read_only=True), key=lambda t: t.name)
    assert (read.name, read.description, read.read_only, runs.name) == ("shop/read", "About read", True, "shop/runs")


def test_numbers_keep_every_digit(clerk):
    arguments = {"id": 2**70 + 1, "prices": [Decimal("0.10000000000000000001"), Decimal("19.90")], "note": 'é"\n'}
    result = clerk.call("shop/read", arguments)
    assert result.value == arguments
    assert "[0.10000000000000000001,19.90]" in result.text
    assert re.fullmatch(r"shop/\w+/\d+/[0-9a-f]{64}", result.receipt)


def test_results_may_pass_the_default_limit_of_grpc(clerk):
    arguments = {"text": "x" * (5 << 20)}
    assert clerk.call("shop/write", arguments).value == arguments


@pytest.mark.parametrize("arguments", [{"n": float("nan")}, {"n": Decimal("Infinity")}, {1: 2}, {"n": b""}])
def test_what_json_cannot_hold_is_not_sent(clerk, runs, arguments):
    with pytest.raises((TypeError, ValueError), match="JSON"):
        clerk.call("shop/read", arguments)
    assert runs() == 0


def test_denials(clerk, denied, runs):
    denial = denied(Reason.RULE_DENIED, clerk.call, "shop/write", {"frozen": True})
    assert (denial.rule, denial.executed) == ("frozen", False)
    assert str(denial).startswith("RULE_DENIED: That order is frozen.")
    assert vars(pickle.loads(pickle.dumps(denial))) == vars(denial)
    denied(Reason.TOOL_NOT_FOUND, clerk.call, "shop/hidden")
    denied(Reason.INVALID_ARGUMENTS, clerk.call, "shop/write", '{"a": 1, "a": 2}')
    denied(Reason.CANNOT_ASK, clerk.call, "shop/pay", dont_ask=True)
    assert runs() == 0
    refusal = denied(Reason.RESULT_REFUSED, clerk.call, "shop/read", {"note": "internal only"})
    assert refusal.executed and refusal.receipt


def test_failures_are_not_denials(clerk):
    with pytest.raises(postern.Failed, match="no such order") as failure:
        clerk.call("shop/broken")
    assert failure.value.code == grpc.StatusCode.NOT_FOUND
    with pytest.raises(postern.ToolError, match="out of stock"):
        clerk.call("shop/sorry")
    with pytest.raises(postern.Failed, match="DEADLINE_EXCEEDED"):
        clerk.call("shop/hang", timeout=0.05)


def test_a_key_runs_a_call_once(clerk, denied, runs, unique):
    assert clerk.call("shop/write", {"n": 1}, key=unique) == clerk.call("shop/write", {"n": 1}, key=unique)
    denied(Reason.KEY_REUSED, clerk.call, "shop/write", {"n": 2}, key=unique)
    assert runs() == 1


def test_a_keyed_call_that_was_cut_off_has_an_unknown_outcome(clerk, unique):
    with pytest.raises(postern.Failed):
        clerk.call("shop/hang", key=unique)
    with pytest.raises(postern.OutcomeUnknown):
        clerk.call("shop/hang", key=unique)


def test_options_stay_with_their_client(connect, denied):
    portal = connect("PORTAL")
    ann = portal.with_options(user_token=os.environ["TOKEN"], read_only=True)
    assert ann.call("shop/read").value == {}
    denied(Reason.USER_REQUIRED, portal.call, "shop/read")
    denied(Reason.TOOL_NOT_FOUND, ann.call, "shop/write", read_only=False)
    with pytest.raises(TypeError, match="readonly"):
        ann.call("shop/read", readonly=True)


def test_a_proxy_is_not_used(connect, monkeypatch):
    monkeypatch.setenv("grpc_proxy", "http://" + os.environ["BOSS"])  # which is no proxy
    monkeypatch.setenv("no_grpc_proxy", "")
    assert connect("CLERK").call("shop/read").value == {}


def test_only_local_addresses_are_taken():
    for address in ("localhost:1", "[::1]:1", "unix:agent.sock"):
        assert target(address) == address
    for address in ("sidecar.invalid:1", "http://localhost:1", "localhost"):
        with pytest.raises(ValueError, match="loopback"):
            target(address)


def test_the_installed_package_is_typed():
    assert importlib.resources.files("postern").joinpath("py.typed").is_file()


def test_knows_every_reason_of_the_sidecar():
    root = Path(__file__).parents[3]
    sources = [root / "pkg/policy/reason.go", root / "internal/call/reasons.go"]
    assert {r for f in sources for r in re.findall(r'Reason = "(\w+)"', f.read_text())} == set(Reason)
