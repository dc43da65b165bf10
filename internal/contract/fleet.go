package contract

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fanout"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// patience is how long one service may take over one step of a change.
const patience = 10 * time.Second

// Peers is what the agent's half needs of the outbound gate.
type Peers interface {
	fanout.Peers
	// ContractServices names the services that may hold contracts for this sidecar to see or end.
	ContractServices() []string
	// Relays reports whether the user tokens that this sidecar presents are relayed ones.
	Relays() bool
}

// Fleet is the ContractService of the agent port, which covers every service.
// It has no authority of its own: each service sees this sidecar's identity.
type Fleet struct {
	pb.UnimplementedContractServiceServer
	Peers Peers
	// Policy returns the policy in force.
	Policy func() *policy.Policy
	// Errands is nil for a command that goes directly, and so cannot try again later.
	Errands *Errands
}

func refuse(d *policy.Denial) error { return wire.Status(call.Deny(d)) }

// ListContracts implements pb.ContractServiceServer.
func (f *Fleet) ListContracts(ctx context.Context, m *pb.ListContractsRequest) (*pb.ListContractsResponse, error) {
	p, problems, err := fanout.Listing[*pb.Contract]{
		Fetch: func(ctx context.Context, conn grpc.ClientConnInterface) ([]*pb.Contract, string, error) {
			response, err := pb.NewContractServiceClient(conn).ListContracts(ctx, m)
			return response.GetContracts(), response.GetNextPageToken(), err
		},
		Belongs: func(c *pb.Contract, service string) bool { return c.GetService() == service },
	}.All(ctx, f.Peers, f.Peers.ContractServices(), m, fanout.PageSize(m.GetPageSize()))
	return &pb.ListContractsResponse{Contracts: p.Items, NextPageToken: p.NextToken(), Problems: problems}, err
}

// change is one step that is sent to several services.
type change func(context.Context, pb.ContractServiceClient) ([]*pb.Contract, error)

// send returns what the services gave, and each one's error.
func send(ctx context.Context, peers fanout.Peers, services []string, step change) ([]*pb.Contract, []error) {
	given := make([][]*pb.Contract, len(services))
	errs := fanout.Each(ctx, peers, services, patience, func(ctx context.Context, i int, conn grpc.ClientConnInterface) error {
		contracts, err := step(ctx, pb.NewContractServiceClient(conn))
		if err == nil && slices.ContainsFunc(contracts, func(c *pb.Contract) bool { return c.GetService() != services[i] }) {
			return wire.Status(call.Failf(codes.Internal, "%s answered with another service's contract", services[i]))
		}
		given[i] = contracts
		return err
	})
	return slices.Concat(given...), errs
}

func ending(m *pb.EndContractRequest) change {
	return func(ctx context.Context, c pb.ContractServiceClient) ([]*pb.Contract, error) {
		response, err := c.EndContract(ctx, m)
		return response.GetContracts(), err
	}
}

// EndContract implements pb.ContractServiceServer. It asks every service, since
// another replica of the issuer may have made the contract.
func (f *Fleet) EndContract(ctx context.Context, m *pb.EndContractRequest) (*pb.EndContractResponse, error) {
	if m.GetDeferral() != nil {
		return nil, refuse(policy.Deny(policy.InvalidArguments, "Only a sidecar defers a request. Leave out the deferral."))
	}
	if err := checkEnd(m); err != nil {
		return nil, refuse(Refusal(err))
	}
	began, services := time.Now(), f.Peers.ContractServices()
	ctx = context.WithoutCancel(ctx) // or a caller that gives up would leave it half done
	contracts, errs := send(ctx, f.Peers, services, ending(m))
	response := &pb.EndContractResponse{Contracts: contracts, Problems: fanout.Problems(services, errs)}
	if missed := mayPass(services, errs); len(missed) > 0 {
		response.Retrying = f.Errands.repeat(ctx, m, missed, began)
	} else if len(contracts) == 0 {
		return nil, wire.Status(firstError(append(errs, NoSuchTask())))
	}
	return response, nil
}

// lasting holds the refusals that would be the same if a request were made again.
var lasting = []policy.Reason{call.NotPermitted, policy.InvalidArguments, policy.UserRequired, policy.UserNotAllowed}

// mayPass returns the services whose error may go away.
func mayPass(services []string, errs []error) (missed []string) {
	for i, err := range errs {
		if d, denied := errors.AsType[*call.Denial](err); err != nil && (!denied || !slices.Contains(lasting, d.Reason)) {
			missed = append(missed, services[i])
		}
	}
	return missed
}

func firstError(errs []error) error {
	if at := slices.IndexFunc(errs, func(err error) bool { return err != nil }); at >= 0 {
		return errs[at]
	}
	return nil
}
