package a2a

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

// card makes the service's card as this caller sees it. It is not the agent's
// own, so it has none of that one's addresses, security schemes or signatures.
func (d *Door) card(ctx context.Context, r *request) (jsontext.Value, error) {
	tools, err := d.gate.List(ctx, &r.Call)
	if err != nil {
		return nil, err
	}
	card := &a2a.AgentCard{
		Name: r.Service, Description: "The service " + r.Service + ". Name a skill's ID as metadata.skill in each message.",
		SupportedInterfaces: r.interfaces(), Skills: []a2a.AgentSkill{},
		Capabilities:      a2a.AgentCapabilities{Streaming: true, ExtendedAgentCard: true},
		DefaultInputModes: []string{mcpwire.TypeJSON, "text/plain"}, DefaultOutputModes: []string{mcpwire.TypeJSON, "text/plain"},
	}
	for _, t := range tools {
		add(card, t)
	}
	sum := sha256.Sum256(fmt.Append(nil, card.Description, card.Skills))
	card.Version = hex.EncodeToString(sum[:6])
	return json.Marshal(card)
}

func add(card *a2a.AgentCard, t *call.Tool) {
	extra := a2awire.ExtraOf(t)
	skill := a2a.AgentSkill{ID: t.Name, Name: cmp.Or(extra.Title, t.Name), Description: cmp.Or(t.Description, t.Name), Tags: []string{"tool"}}
	kind, _ := mcpwire.KindOf(t.Name)
	switch role := extra.Meta.Role; {
	case kind != mcpwire.Tool || t.Streams():
		return
	case role == nil:
		skill.InputModes = []string{mcpwire.TypeJSON}
		if len(t.InputSchema) > 0 {
			skill.Description += "\n\nSend the arguments as one data part with this JSON Schema: " + string(t.InputSchema)
		}
	case role.Method != "":
		card.Capabilities.PushNotifications = card.Capabilities.PushNotifications || role.Method == a2awire.CreatePush
		return
	default:
		card.Description = cmp.Or(role.Agent, card.Description)
		skill.Examples, skill.InputModes, skill.OutputModes = role.Examples, role.InputModes, role.OutputModes
		if role.Tags != nil {
			skill.Tags = role.Tags
		}
	}
	card.Skills = append(card.Skills, skill)
}

func grpcInterface(address, service string) *a2a.AgentInterface {
	i := a2a.NewAgentInterface(address, a2a.TransportProtocolGRPC)
	i.Tenant = service
	return i
}
