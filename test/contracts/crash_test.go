package contracts_test

import (
	"context"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/policy"
)

// interpose starts wiki behind a proxy that holds its certificate and the
// chief's. The proxy calls before ahead of each request that it passes on.
func (w *world) interpose(before func(method string) error) (wiki *testbed.Sidecar) {
	spec := fleet.Service("hidden", w.tools.Upstream())
	spec.Identity, spec.More = "wiki", fleet.Settings{"store": w.db.Setting()}
	wiki = w.Start(spec)
	onward := w.Direct("chief", wiki).Conn
	dir, err := w.Identity("wiki")
	testbed.Must(w.t, err)
	identity, err := authn.OpenDir(dir, nil)
	testbed.Must(w.t, err)
	w.t.Cleanup(identity.Close)
	proxy := grpc.NewServer(append(wire.ServerOptions(), grpc.Creds(identity.ServerCredentials()), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(stream)
		var request, response emptypb.Empty // which keep every field that they do not know
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		if err := before(method); err != nil {
			return err
		}
		if err := onward.Invoke(context.WithoutCancel(stream.Context()), method, &request, &response, patiently); err != nil {
			return err
		}
		return stream.SendMsg(&response)
	}))...)
	listener, err := net.Listen("tcp", w.Address("wiki"))
	testbed.Must(w.t, err)
	go proxy.Serve(listener) //nolint:errcheck // ends with Stop
	w.t.Cleanup(proxy.Stop)
	return wiki
}

const (
	create   = "/postern.v1.ContractService/CreateContract"
	activate = "/postern.v1.ContractService/ActivateContract"
)

func TestACrashOfTheIssuerHalfWayLeavesNoContract(t *testing.T) {
	for step, onRepo := range map[string]string{create: "prepared", activate: "open"} {
		t.Run(onRepo, func(t *testing.T) {
			onBoth(t, func(w *world) {
				t, reached := w.t, make(chan struct{})
				wiki := w.interpose(func(method string) error {
					if method != step {
						return nil
					}
					close(reached)
					<-w.release
					return status.Error(codes.Unavailable, "lost")
				})
				chief, made := w.Agent("chief"), make(chan error, 1)
				go func() { made <- through(t, chief.Client).tryIssue(onTwo) }()
				<-reached
				testbed.Eventually(t, "repo has gone ahead", func() bool { return len(w.worker.list("T")) > 0 && w.worker.state("T") == onRepo })
				chief.Kill()
				close(w.release)
				equal(t, <-made != nil, true)
				if step == create {
					w.worker.on("T").refused(policy.ContractInvalid, "edit", "src/a")
				}

				testbed.Must(t, chief.Start())
				onWiki := w.as("worker", wiki)
				testbed.Eventually(t, "it is undone", func() bool {
					return w.worker.state("T") != onRepo && (step == create || onWiki.state("T") != "prepared")
				})
				w.worker.on("T").refused(policy.ContractInvalid, "edit", "src/a")
				testbed.Denied(t, onWiki.on("T").send("wiki/read", "{}"), policy.ContractInvalid)
				w.tools.Saw(0)
			})
		})
	}
}

func TestAFailedActivationIsUndoneAtOnce(t *testing.T) {
	onBoth(t, func(w *world) {
		w.interpose(func(method string) error {
			if method == activate {
				return status.Error(codes.Unavailable, "lost")
			}
			return nil
		})
		contains(w.t, through(w.t, w.Agent("chief").Client).tryIssue(onTwo).Error(), "because of wiki")
		equal(w.t, w.worker.state("T"), "revoked")
	})
}
