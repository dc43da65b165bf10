package contract

import (
	"context"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// Gate is what the Service needs of the inbound gate.
type Gate interface {
	// Contractor verifies the peer of ctx and its user token, by the policy in
	// force. It records a refusal.
	Contractor(ctx context.Context, userToken string) (Party, error)
	// RefuseContract records that a party's request about a task was refused, and returns what it is told.
	RefuseContract(by Party, task string, why *policy.Denial) *call.Denial
	// Serves reports whether the service has a tool of this bare name.
	Serves(tool string) bool
	// Name returns the service's name in the registry.
	Name() string
}

// Service is the ContractService of one service's mTLS port.
type Service struct {
	pb.UnimplementedContractServiceServer
	Ledger *Ledger
	Gate   Gate
}

// answer runs a request about a task as its verified party, and returns its gRPC status.
func (s *Service) answer(ctx context.Context, token, task string, run func(*viewer) error) error {
	party, err := s.Gate.Contractor(ctx, token)
	if err != nil {
		return wire.Status(err)
	}
	err = run(newViewer(party, s.Gate.Name(), s.Ledger.policy()))
	if why := Refusal(err); why != nil {
		err = s.Gate.RefuseContract(party, task, why)
	}
	return wire.Status(err)
}

// CreateContract implements pb.ContractServiceServer.
func (s *Service) CreateContract(ctx context.Context, m *pb.CreateContractRequest) (*pb.CreateContractResponse, error) {
	response := &pb.CreateContractResponse{}
	return response, s.answer(ctx, m.GetUserToken(), m.GetTerms().GetTask(), func(by *viewer) error {
		d, err := newDraft(by, m, s.Gate.Serves)
		if err == nil {
			err = s.Ledger.create(ctx, d)
		}
		if err == nil {
			response.Contracts = []*pb.Contract{by.show(d.record)}
		}
		return err
	})
}

// ActivateContract implements pb.ContractServiceServer.
func (s *Service) ActivateContract(ctx context.Context, m *pb.ActivateContractRequest) (*pb.ActivateContractResponse, error) {
	response := &pb.ActivateContractResponse{}
	return response, s.answer(ctx, m.GetUserToken(), "", func(by *viewer) error {
		r, err := s.Ledger.activate(ctx, by, m.GetId())
		if err == nil {
			response.Contract = by.show(r)
		}
		return err
	})
}

// ListContracts implements pb.ContractServiceServer.
func (s *Service) ListContracts(ctx context.Context, m *pb.ListContractsRequest) (*pb.ListContractsResponse, error) {
	var p page
	err := s.answer(ctx, m.GetUserToken(), m.GetTask(), func(v *viewer) (err error) { p, err = s.Ledger.list(ctx, v, m); return err })
	return &pb.ListContractsResponse{Contracts: p.Items, NextPageToken: p.NextToken()}, err
}

// EndContract implements pb.ContractServiceServer. A task that the caller does not
// have here is no refusal: it asks every service, and gets an empty response.
func (s *Service) EndContract(ctx context.Context, m *pb.EndContractRequest) (*pb.EndContractResponse, error) {
	response := &pb.EndContractResponse{}
	return response, s.answer(ctx, m.GetUserToken(), m.GetTask(), func(by *viewer) error {
		if d := m.GetDeferral(); d.GetUserId() != "" && by.User == nil && by.actsForUsers() {
			by.User, by.auditor = &policy.User{Issuer: d.GetUserIssuer(), ID: d.GetUserId()}, nil
		}
		ended, err := s.Ledger.end(ctx, by, m)
		for i := 0; i < len(ended) && err == nil && m.GetDeferral() == nil; i++ {
			response.Contracts = append(response.Contracts, by.show(ended[i]))
		}
		return err
	})
}
