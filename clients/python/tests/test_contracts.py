import pytest

import postern
from postern import ContractState, Reason


@pytest.fixture
def worker(boss, clerk, unique):
    boss.create_contract(unique, holder="clerk", tools=["shop/ship"], scope={"shop": "north"}, ttl=600, max_calls=9)
    return clerk.with_options(task=unique)


def test_a_contract_lends_tools_within_its_scope(worker, clerk, boss, denied, runs, unique):
    denied(Reason.TOOL_NOT_FOUND, clerk.call, "shop/ship", {"shop": "north"})
    denied(Reason.OUT_OF_SCOPE, worker.call, "shop/ship", {"shop": "south"})
    assert runs() == 0
    assert worker.call("shop/ship", {"shop": "north"}).value == {"shop": "north"}
    [contract] = boss.contracts(unique, service="shop")
    assert (contract.calls, contract.terms.max_calls, contract.terms.ttl.seconds) == (1, 9, 600)


@pytest.mark.parametrize(("end", "state"), [("revoke_contract", "REVOKED"), ("close_contract", "CLOSED")])
def test_an_ended_contract_allows_nothing(worker, boss, denied, runs, unique, end, state):
    [ended] = getattr(boss, end)(unique, reason="Plans changed")
    assert ended.state == ContractState.Value("CONTRACT_STATE_" + state)
    denied(Reason.CONTRACT_INVALID, worker.call, "shop/ship", {"shop": "north"})
    assert runs() == 0
    assert boss.contracts(unique, service="shop") == []
    assert [c.id for c in boss.contracts(unique, service="shop", ended=True)] == [ended.id]


def test_an_end_that_may_have_missed_a_service_is_an_error(worker, unique):
    with pytest.raises(postern.Failed, match="may still be open on depot"):
        worker.close_contract(unique)
