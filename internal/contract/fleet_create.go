package contract

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// CreateContract implements pb.ContractServiceServer.
func (f *Fleet) CreateContract(ctx context.Context, m *pb.CreateContractRequest) (*pb.CreateContractResponse, error) {
	services, err := f.servicesOf(m)
	if err != nil {
		return nil, refuse(Refusal(err))
	}
	var contracts []*pb.Contract
	if len(services) == 1 {
		var errs []error
		contracts, errs = send(ctx, f.Peers, services, creating(m))
		err = errs[0]
	} else {
		contracts, err = f.createOnAll(ctx, m, services)
	}
	return &pb.CreateContractResponse{Contracts: contracts}, wire.Status(err)
}

func (f *Fleet) servicesOf(m *pb.CreateContractRequest) ([]string, error) {
	if err := checkTerms(m.GetTerms()); err != nil {
		return nil, err
	}
	p := f.Policy()
	services := named(p, m.GetTerms().GetTools())
	switch at := slices.IndexFunc(services, func(service string) bool { _, denial := p.Service(service); return denial != nil }); {
	case m.GetPrepareId() != "":
		return nil, invalid(errors.New("only a sidecar prepares a contract; leave out prepare_id"))
	case at >= 0:
		return nil, invalid(fmt.Errorf("its tools name %q, which is not an enabled service of the registry", services[at]))
	case len(services) == 0:
		return nil, invalid(errors.New("its tools name no service; write each as service/name"))
	}
	return services, nil
}

func creating(m *pb.CreateContractRequest) change {
	return func(ctx context.Context, c pb.ContractServiceClient) ([]*pb.Contract, error) {
		response, err := c.CreateContract(ctx, m)
		return response.GetContracts(), err
	}
}

func activating(m *pb.ActivateContractRequest) change {
	return func(ctx context.Context, c pb.ContractServiceClient) ([]*pb.Contract, error) {
		response, err := c.ActivateContract(ctx, m)
		return []*pb.Contract{response.GetContract()}, err
	}
}

// making is one contract on its way to several services.
type making struct {
	*Fleet
	services []string
	undo     *pb.EndContractRequest
}

// createOnAll prepares the contract everywhere before it activates it anywhere.
// First of all it stores the errands that undo it, and last of all drops them, so
// that a contract which its issuer was not given does not outlive a crash.
func (f *Fleet) createOnAll(ctx context.Context, m *pb.CreateContractRequest, services []string) ([]*pb.Contract, error) {
	id, token := newID(), m.GetUserToken()
	mk := making{f, services, &pb.EndContractRequest{
		Task: m.GetTerms().GetTask(), Id: id, UserToken: token, Reason: "it could not be made on every service",
	}}
	if err := f.Errands.keep(ctx, mk.undo, services); err != nil {
		return nil, told(err)
	}
	_, errs := send(ctx, f.Peers, services, creating(&pb.CreateContractRequest{Terms: m.GetTerms(), UserToken: token, PrepareId: id}))
	if err := mk.blame(errs); err != nil {
		mk.abandon(ctx, errs)
		return nil, err
	}
	contracts, errs := send(ctx, f.Peers, services, activating(&pb.ActivateContractRequest{Id: id, UserToken: token}))
	err := mk.blame(errs)
	if err == nil {
		err = told(f.Errands.drop(ctx, id, len(services)))
	}
	if err != nil {
		return nil, mk.revert(ctx, err)
	}
	return contracts, nil
}

// abandon withdraws what was prepared. What it misses allows nothing, and soon expires.
func (mk making) abandon(ctx context.Context, errs []error) {
	var prepared []string
	for i, err := range errs {
		if err == nil || ctx.Err() != nil {
			prepared = append(prepared, mk.services[i])
		}
	}
	ctx = context.WithoutCancel(ctx)
	send(ctx, mk.Peers, prepared, ending(mk.undo))
	_ = mk.Errands.drop(ctx, mk.undo.GetId(), len(mk.services)) // if they stay, they find nothing to do
}

// revert revokes a contract that may be open on some services, and says where it still may be.
func (mk making) revert(ctx context.Context, cause error) error {
	ctx = context.WithoutCancel(ctx)
	_, errs := send(ctx, mk.Peers, mk.services, ending(mk.undo))
	var left []string
	for i, err := range errs {
		if err != nil {
			left = append(left, mk.services[i])
		}
	}
	switch {
	case mk.Errands.release(ctx, mk.undo.GetId()) && len(left) > 0:
		return reworded(cause, "%s. It may be open on "+strings.Join(left, ", ")+" until this sidecar, which keeps trying, has revoked it.")
	case len(left) > 0:
		return reworded(cause, "%s. It may be open on "+strings.Join(left, ", ")+"; revoke the task.")
	}
	return cause
}

// blame returns the first of a step's errors, with the service that gave it.
func (mk making) blame(errs []error) error {
	for i, err := range errs {
		if err != nil {
			return reworded(err, "The contract was not made, because of "+mk.services[i]+": %s.")
		}
	}
	return nil
}

// reworded puts an error's message in the place of the first %s of text.
func reworded(err error, text string) error {
	reword := func(message string) string { return strings.Replace(text, "%s", strings.TrimSuffix(message, "."), 1) }
	if d, denied := errors.AsType[*call.Denial](err); denied {
		return &call.Denial{Reason: d.Reason, Message: reword(d.Message), Receipt: d.Receipt}
	}
	f := call.AsFailure(err)
	return call.Failf(f.Code, "%s", reword(f.Message))
}

// told is an error of this sidecar's own store as the agent gets it.
func told(err error) error {
	if d := Refusal(err); d != nil {
		return call.Deny(policy.Deny(d.Reason, "This sidecar cannot keep track of a contract for several services. %s", d.Message))
	}
	return err
}
