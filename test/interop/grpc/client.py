"""Calls the ledger with generated stubs, and fails on any surprise."""

import sys

import grpc
import ledger_pb2 as pb
import ledger_pb2_grpc as stubs


def failure(method, request):
    try:
        method(request, timeout=60)
    except grpc.RpcError as error:
        return error
    raise AssertionError(f"{request} was served")


def check_unary(ledger):
    entry = pb.Entry(amount=2**53 + 1, rates={"a": 0.1, "b": float("inf")})
    entry.settled = False
    entry.at.FromNanoseconds(1_700_000_000_123_456_789)
    entry.extra.update({"list": [1, "two", None, {"x": True}]})
    entry.attachment.Pack(pb.Memo(text="hello"))
    got, call = ledger.Get.with_call(entry, compression=grpc.Compression.Gzip)
    assert got == entry, got
    assert dict(call.initial_metadata())["x-caller"] == "agent"
    trailers = dict(call.trailing_metadata())
    assert trailers["x-end-bin"] == b"\x00\xff", trailers
    assert "postern-receipt" in trailers, trailers


def check_streams(ledger):
    entries = [pb.Entry(amount=n) for n in range(4)]
    assert list(ledger.Repeat(entries[3])) == [entries[3]] * 3
    assert ledger.Sum(iter(entries)).amount == 6
    assert list(ledger.Chat(iter(entries))) == entries


def check_errors(ledger):
    missing = failure(ledger.Get, pb.Entry(account="missing"))
    assert missing.code() == grpc.StatusCode.NOT_FOUND, missing
    assert missing.details() == "no such account: é", missing
    frozen = pb.Entry(account="frozen")
    denied = grpc.StatusCode.PERMISSION_DENIED
    assert failure(ledger.Get, frozen).code() == denied
    assert failure(ledger.Sum, iter([pb.Entry(), frozen])).code() == denied
    assert failure(ledger.Erase, pb.Entry()).code() == grpc.StatusCode.UNIMPLEMENTED


if __name__ == "__main__":
    with grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)]) as channel:
        for check in (check_unary, check_streams, check_errors):
            check(stubs.LedgerStub(channel))
