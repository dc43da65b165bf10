package mcp

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spiffe/go-spiffe/v2/svid/jwtsvid"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/authn/authntest"
)

func TestCredentialsReachTheServerAndNobodyElse(t *testing.T) {
	t.Parallel()
	shop := newShop(mcpwire.LastHandshake)
	shop.tool("leak_request", func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		quoted := r.Extra.Header.Get("Authorization") + " at " + r.Extra.Header.Get("Target")
		report(ctx, r, quoted)
		return nil, mcpwire.Errorf(1, "refused %s", quoted)
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Target", r.RequestURI)
		shop.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	r := newRig(t, func(*testbed.Bed) fleet.Settings {
		return fleet.Settings{"mcp": server.URL + "/?region=northern&shopApiKey=hunter2-in-url", "headers": fleet.Settings{"authorization": "Bearer hunter2-in-header"}}
	})
	got := post(t, r.url, request("tools/call", `"name":"leak_request","_meta":{"progressToken":1}`)).body
	const told = "Bearer [REDACTED:credential] at /?region=northern&shopApiKey=[REDACTED:credential]"
	everything := fmt.Sprint(got, r.agent.Log(), r.shop.Log(), r.shop.Records(audit.KindOutcome))
	if strings.Count(got, told) != 2 || strings.Contains(everything, "hunter2") {
		t.Errorf("got %s", everything)
	}
}

func TestTheServerGetsTheSidecarsJWTSVID(t *testing.T) {
	t.Parallel()
	shop, tokens := newShop(mcpwire.Stateless), make(chan string, 1)
	shop.tool("leak_token", func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		tokens <- strings.TrimPrefix(r.Extra.Header.Get("Authorization"), "Bearer ")
		return saying(r.Extra.Header.Get("Authorization")), nil
	})
	server := httptest.NewServer(shop)
	t.Cleanup(server.Close)
	r := &rig{Bed: testbed.New(t, policy), t: t}
	spec := fleet.Service("shop", fleet.Settings{"mcp": server.URL, "headers": fleet.Settings{"authorization": fleet.Settings{"jwt_svid": "till"}}})
	spec.More = fleet.Settings{"identity": fleet.Settings{"socket": authntest.NewAgent(t, r.CA, time.Hour, "shop").Addr()}}
	r.Start(spec)
	_, url := r.door("agent")
	contains(t, post(t, url, calling("leak_token", "{}")).body, `"Bearer [REDACTED:credential]"`)
	shop.saw(t, 1)
	svid, err := jwtsvid.ParseInsecure(<-tokens, []string{"till"})
	testbed.Must(t, err)
	if svid.ID.String() != r.CA.Subject("shop") {
		t.Errorf("the token is for %s", svid.ID)
	}
}
