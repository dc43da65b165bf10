package a2awire

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/postern/postern/internal/call"
)

// CardPath is where an agent serves its card, below its own URL.
const CardPath = "/.well-known/agent-card.json"

const (
	maxCard       = 1 << 20
	maxSignatures = 8
	maxInterfaces = 64
	maxID         = 512
)

// Card is an Agent Card that is well formed. Nothing in it is proved.
type Card struct {
	*a2apb.AgentCard
	text jsontext.Value
}

// ParseCard reads a card of A2A 1.0.
func ParseCard(text []byte) (*Card, error) {
	c := &Card{&a2apb.AgentCard{}, text}
	if len(text) > maxCard {
		return nil, fmt.Errorf("the Agent Card is over %d MiB", maxCard>>20)
	}
	if !c.text.IsValid() {
		return nil, errors.New("the Agent Card is not valid JSON with unique keys")
	}
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, c.AgentCard); err != nil {
		return nil, fmt.Errorf("the Agent Card does not have the form of A2A 1.0: %w", err)
	}
	switch {
	case c.GetName() == "":
		return nil, errors.New("the Agent Card has no name")
	case len(c.GetSupportedInterfaces()) == 0:
		return nil, errors.New("the Agent Card has no supportedInterfaces; A2A before 1.0 is not supported")
	case len(c.GetSignatures()) > maxSignatures || len(c.GetSupportedInterfaces()) > maxInterfaces:
		return nil, fmt.Errorf("the Agent Card has over %d signatures or %d interfaces", maxSignatures, maxInterfaces)
	}
	return c, c.checkSkills()
}

func (c *Card) checkSkills() error {
	seen := map[string]bool{}
	for _, skill := range c.GetSkills() {
		switch id := skill.GetId(); {
		case id == "" || !ValidID(id):
			return fmt.Errorf("the Agent Card has a skill whose ID, %.64q, is empty, too long or not printable", id)
		case seen[id]:
			return fmt.Errorf("the Agent Card has two skills with the ID %q", id)
		case strings.HasPrefix(id, operationPrefix):
			return fmt.Errorf("the Agent Card has the skill %q, but names that start with %q are kept for operations on tasks", id, operationPrefix)
		}
		seen[skill.GetId()] = true
	}
	return nil
}

// ValidID reports whether the ID of a skill, task or context is fit to be stored.
func ValidID(id string) bool { return len(id) <= maxID && !strings.ContainsFunc(id, unicode.IsControl) }

// Version1 reports whether a protocol version is 1 or 1.x.
func Version1(version string) bool { return version == "1" || strings.HasPrefix(version, "1.") }

// Tools returns the agent's tools: its skills, MessageTool, and the operations
// that it supports. Those on push notifications are left out unless push is set.
func (c *Card) Tools(push bool) []*call.Tool {
	general := Role{Agent: c.GetDescription(), InputModes: c.GetDefaultInputModes(), OutputModes: c.GetDefaultOutputModes()}
	tools := []*call.Tool{newTool(MessageTool, c.GetName(), c.GetDescription(), skillSchema, general)}
	for _, skill := range c.GetSkills() {
		if skill.GetId() != MessageTool {
			tools = append(tools, skillTool(skill, general))
		}
	}
	push = push && c.GetCapabilities().GetPushNotifications()
	for _, o := range Operations {
		if (push || !o.Push) && (c.GetCapabilities().GetStreaming() || !Streams(o.Method)) {
			tools = append(tools, o.tool())
		}
	}
	return tools
}

func skillTool(skill *a2apb.AgentSkill, role Role) *call.Tool {
	role.Tags, role.Examples = skill.GetTags(), skill.GetExamples()
	if modes := skill.GetInputModes(); modes != nil {
		role.InputModes = modes
	}
	if modes := skill.GetOutputModes(); modes != nil {
		role.OutputModes = modes
	}
	return newTool(skill.GetId(), skill.GetName(), skill.GetDescription(), skillSchema, role)
}
