package pairings_test

import (
	"fmt"

	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/authn/devca"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

type testCase struct {
	name     string
	forUsers bool // the portal calls, not the clerk
	steps    []step
	// log is the service's records, as summary writes them. It is empty if the caller's sidecar refuses.
	log []string
	// unreadable names the doors that cannot decode the request at all, so that the caller's sidecar refuses it.
	unreadable []string
}

// step is one call.
type step struct {
	with       []preparation
	tool, args string
	want       answer
	saw        []visit
	withheld   string // must be nowhere in the reply
}

// A preparation comes before a call, and may add to its headers.
type preparation func(t *trial, headers map[string]string)

// order has its keys sorted, since A2A does not keep their order.
func order(shop string, id int64, note string) string {
	return fmt.Sprintf(`{"id":%d,"note":%q,"shop":%q}`, id, note, shop)
}

// north has an ID that no double holds.
var (
	north     = order("north", 1<<53+1, "café")
	south     = order("south", 7, "x")
	withEmail = order("north", 7, "write to ann@corp.example")
	forbidden = order("north", 7, "Internal ONLY")
)

func byClerk(tool, args string) []visit { return []visit{{tool, args, "clerk", "", "north,south"}} }

func with(p ...preparation) []preparation { return p }

func log(records ...string) []string { return records }

var cases = []testCase{
	{
		name:  "a read keeps its digits",
		steps: []step{{tool: "Get", args: north, want: answer{result: north}, saw: byClerk("Get", north)}},
		log:   log("decision allow", "outcome ok"),
	},
	{
		name: "a rule tells neighbouring numbers apart",
		steps: []step{
			{tool: "Place", args: north, want: answer{result: north}, saw: byClerk("Place", north)},
			{tool: "Place", args: order("north", 1<<53, "x"), want: answer{reason: policy.RuleDenied, rule: "frozen"}},
		},
		log: log("decision allow routine", "outcome ok", "decision deny RULE_DENIED frozen"),
	},
	{
		name:  "hidden",
		steps: []step{{tool: "Hidden", args: north, want: answer{reason: policy.ToolNotFound}}},
	},
	{
		name:  "absent",
		steps: []step{{tool: "Absent", args: north, want: answer{reason: policy.ToolNotFound}}},
	},
	{
		name:  "not granted",
		steps: []step{{tool: "Ungranted", args: north, want: answer{reason: policy.NotGranted}}},
	},
	{
		name:  "against the schema",
		steps: []step{{tool: "Get", args: order("north", -1, "x"), want: answer{reason: policy.InvalidArguments}}},
		log:   log("decision deny INVALID_ARGUMENTS"),
	},
	{
		name: "a key in another case", unreadable: []string{plainGRPC},
		steps: []step{{tool: "Get", args: `{"shop":"north","Shop":"west","id":7,"note":"x"}`, want: answer{reason: policy.InvalidArguments}}},
		log:   log("decision deny INVALID_ARGUMENTS"),
	},
	{
		name: "a repeated key", unreadable: []string{plainGRPC, "A2A"},
		steps: []step{{tool: "Get", args: `{"shop":"north","shop":"west","id":7,"note":"x"}`, want: answer{reason: policy.InvalidArguments}}},
		log:   log("decision deny INVALID_ARGUMENTS"),
	},
	{
		name:  "out of scope",
		steps: []step{{tool: "Get", args: order("west", 7, "x"), want: answer{reason: policy.OutOfScope}}},
		log:   log("decision deny OUT_OF_SCOPE"),
	},
	{
		name: "a user's token", forUsers: true,
		steps: []step{
			{tool: "Get", args: south, want: answer{reason: policy.UserRequired}},
			{with: with(asAnn), tool: "Get", args: north, want: answer{reason: policy.OutOfScope}},
			{with: with(asAnn), tool: "Get", args: south, want: answer{result: south}, saw: []visit{{"Get", south, "portal", "ann", "south"}}},
		},
		log: log("decision deny USER_REQUIRED", "decision deny OUT_OF_SCOPE", "decision allow", "outcome ok"),
	},
	{
		name: "a redacted result",
		steps: []step{{
			tool: "Redacted", args: withEmail, saw: byClerk("Redacted", withEmail),
			want: answer{result: order("north", 7, "write to [REDACTED:email]")}, withheld: "corp.example",
		}},
		log: log("decision allow", "outcome ok"),
	},
	{
		name: "a refused result",
		steps: []step{{
			tool: "Redacted", args: forbidden, saw: byClerk("Redacted", forbidden),
			want: answer{reason: policy.ResultRefused, executed: true}, withheld: "ONLY",
		}},
		log: log("decision allow", "outcome refused RESULT_REFUSED"),
	},
	{
		name: "ask, approve, run once",
		steps: []step{
			{with: with(keyed), tool: "Refund", args: north, want: answer{reason: policy.ApprovalPending, rule: "refunds"}},
			{with: with(keyed, approved), tool: "Refund", args: north, want: answer{result: north}, saw: byClerk("Refund", north)},
			{with: with(keyed), tool: "Refund", args: north, want: answer{result: north}},
		},
		log: log("decision ask APPROVAL_PENDING refunds", "decision allow refunds", "outcome ok", "outcome replayed"),
	},
	{
		name: "an idempotency key",
		steps: []step{
			{with: with(keyed), tool: "Place", args: north, want: answer{result: north}, saw: byClerk("Place", north)},
			{with: with(keyed), tool: "Place", args: north, want: answer{result: north}},
			{with: with(keyed), tool: "Place", args: south, want: answer{reason: policy.KeyReused}},
		},
		log: log("decision allow routine", "outcome ok", "outcome replayed", "decision deny KEY_REUSED"),
	},
	{
		name: "under a contract",
		steps: []step{
			{with: with(issued, tasked), tool: "Ship", args: north, want: answer{result: north}, saw: []visit{{"Ship", north, "clerk", "", "north"}}},
			{with: with(tasked), tool: "Ship", args: south, want: answer{reason: policy.OutOfScope}},
			{tool: "Ship", args: north, want: answer{reason: policy.ToolNotFound}},
			{with: with(revoked, tasked), tool: "Ship", args: north, want: answer{reason: policy.ContractInvalid}},
		},
		log: log("decision allow routine", "outcome ok", "decision deny OUT_OF_SCOPE", "decision deny TOOL_NOT_FOUND", "decision deny CONTRACT_INVALID"),
	},
}

func asAnn(t *trial, headers map[string]string) {
	headers["postern-user-token"] = must(t.world.CA.Token(devca.Token{User: "ann", Roles: []string{"clerk"}, Claims: map[string]any{"shops": []string{"south"}}}))
}

func keyed(t *trial, headers map[string]string) { headers["postern-key"] = t.id }

func approved(t *trial, _ map[string]string) {
	_, err := pb.NewApprovalServiceClient(t.world.boss.Conn).Judge(t.Context(), &pb.JudgeRequest{Id: t.approval, Kind: pb.VerdictKind_VERDICT_KIND_APPROVE})
	testbed.Must(t, err)
}

func tasked(t *trial, headers map[string]string) { headers["postern-task"] = t.id }

func issued(t *trial, _ map[string]string) {
	terms := &pb.Terms{Task: t.id, Holder: "clerk", Tools: []string{"shop/shop.Orders.Ship"}, Scope: []*pb.Dimension{{Name: "shop", Values: []string{"north"}}}}
	_, err := pb.NewContractServiceClient(t.world.boss.Conn).CreateContract(t.Context(), &pb.CreateContractRequest{Terms: terms})
	testbed.Must(t, err)
}

func revoked(t *trial, _ map[string]string) {
	_, err := pb.NewContractServiceClient(t.world.boss.Conn).EndContract(t.Context(), &pb.EndContractRequest{Task: t.id})
	testbed.Must(t, err)
}
