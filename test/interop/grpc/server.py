"""A grpcio server with generated stubs, which knows nothing of Postern."""

import sys
from concurrent import futures

import grpc
import ledger_pb2 as pb
import ledger_pb2_grpc as stubs
from grpc_reflection.v1alpha import reflection


class Ledger(stubs.LedgerServicer):
    def Get(self, request, context):
        print("got", request.account, flush=True)
        caller = dict(context.invocation_metadata())["postern-caller"]
        context.send_initial_metadata([("x-caller", caller)])
        context.set_trailing_metadata([("x-end-bin", b"\x00\xff")])
        if request.account == "missing":
            context.abort(grpc.StatusCode.NOT_FOUND, "no such account: é")
        return request

    def Repeat(self, request, context):
        return (request for _ in range(request.amount))

    def Sum(self, requests, context):
        return pb.Entry(amount=sum(r.amount for r in requests))

    def Chat(self, requests, context):
        yield from requests


def main():
    server = grpc.server(futures.ThreadPoolExecutor(max_workers=8))
    stubs.add_LedgerServicer_to_server(Ledger(), server)
    reflection.enable_server_reflection(["ledger.Ledger"], server)
    server.add_insecure_port(sys.argv[1])
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main()
