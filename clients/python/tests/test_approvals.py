import os
import threading

import pytest

import postern
from postern import ApprovalState, Reason


@pytest.fixture
def ask(clerk):
    def ask(**arguments):
        with pytest.raises(postern.ApprovalPending) as pending:
            clerk.call("shop/pay", arguments)
        return pending.value.approval_id

    return ask


def test_an_approved_call_runs_once(ask, clerk, boss, denied, runs):
    shown = boss.approval(ask(amount=900))
    assert shown.arguments_json == '{"amount":900}'
    denied(Reason.SELF_APPROVAL, clerk.approve, shown)
    denied(Reason.APPROVAL_PENDING, clerk.resume, shown.id, wait=0.05)
    assert boss.approve(shown).state == ApprovalState.APPROVAL_STATE_APPROVED
    assert runs() == 0
    assert clerk.resume(shown.id).value == clerk.resume(shown.id).value == {"amount": 900}
    assert runs() == 1


def test_waits_for_the_verdict(ask, clerk):
    with postern.Client(os.environ["BOSS"]) as boss:
        shown = boss.approval(ask(amount=1))
        later = threading.Timer(0.2, boss.approve, [shown])
        later.start()
        assert clerk.resume(shown.id, wait=100).value == {"amount": 1}
        later.join()


def test_a_rejection_names_its_rule(ask, clerk, boss, denied, runs):
    rejected = boss.reject(boss.approval(ask()), "FIN-7", comment="Ask again in May")
    assert "FIN-7" in denied(Reason.REJECTED, clerk.resume, rejected.id).message
    assert rejected.id in [a.id for a in boss.approvals(states=[ApprovalState.APPROVAL_STATE_REJECTED])]
    assert runs() == 0


def test_a_verdict_binds_to_what_was_shown(ask, clerk, boss, denied):
    shown = boss.approval(ask())
    boss.need_info(shown, "Which invoice?", tools="shop/read")
    assert "Which invoice?" in denied(Reason.APPROVAL_PENDING, clerk.resume, shown.id).message
    denied(Reason.REQUIREMENT_UNMET, clerk.answer, shown.id, "I-4")
    clerk.call("shop/read")
    clerk.answer(shown.id, "I-4")
    denied(Reason.APPROVAL_CHANGED, boss.approve, shown)
    boss.approve(boss.approval(shown.id))
    assert clerk.resume(shown.id).value == {}


def test_an_abridged_approval_must_be_read_first(ask, boss):
    large = ask(text="x" * 20_000)
    [listed] = [a for a in boss.approvals("shop") if a.id == large]
    with pytest.raises(ValueError, match="read them"):
        boss.approve(listed)


def test_lists_every_page(ask, boss):
    asked = {ask(n=n) for n in range(51)}
    listed = boss.approvals()
    assert asked <= {a.id for a in listed}
    assert [p.service for p in listed.problems] == ["depot"]


def test_slips_are_named(boss):
    with pytest.raises(TypeError, match="not its ID"):
        boss.approve("shop.abc")
    with pytest.raises(TypeError, match="not its ID"):
        boss.reject("shop.abc", "FIN-7")
    with pytest.raises(TypeError, match="number of seconds"):
        boss.resume("shop.abc", wait="30s")
