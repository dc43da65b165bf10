package policy

import (
	"slices"
	"strings"
)

// Ceiling is the most that an agent may call, whatever the policy says, as patterns. Nil is no
// ceiling; an empty one allows nothing.
type Ceiling []string

// Allows reports whether the ceiling allows a tool, written service/name.
func (c Ceiling) Allows(tool string) bool { return c == nil || matchesAny(c, tool) }

// Caller runs check 1, apart from the certificate's validity, and returns the caller's entry.
func (p *Policy) Caller(id Identity) (*Entry, *Denial) {
	switch e := p.EntryFor(id.Subject); {
	case e == nil:
		return nil, Deny(CallerNotRegistered, "%s is not in the registry. Ask the policy's owner to add it.", quoted(id.Subject))
	case !e.Enabled:
		return nil, Deny(CallerDisabled, "%s is disabled in the registry. Ask the policy's owner why.", e.Name)
	case p.revoked[id.KeyHash]:
		return nil, Deny(CallerDisabled, "The key of this certificate is revoked. Get a certificate with a new key.")
	default:
		return e, nil
	}
}

// Service runs check 2 and returns the service's entry.
func (p *Policy) Service(name string) (*Entry, *Denial) {
	switch e := p.entries[name]; {
	case name == "":
		return nil, Deny(ServiceNotRegistered, "No service is named. Name a tool as service/tool.")
	case e == nil || !e.IsService():
		return nil, Deny(ServiceNotRegistered, "No service %s is in the registry. Name a tool as service/tool.", quoted(name))
	case !e.Enabled:
		return nil, Deny(ServiceDisabled, "The service %s is disabled in the registry. Use another, or ask the policy's owner.", name)
	default:
		return e, nil
	}
}

func (p *Policy) parties(req *Request) (caller, service *Entry, d *Denial) {
	if caller, d = p.Caller(req.Caller); req.Trace.check(1, d) != nil {
		return nil, nil, d
	}
	service, d = p.Service(req.Service)
	return caller, service, req.Trace.check(2, d)
}

// Route runs checks 1 and 2, and returns the service's entry, whose origins alone may be dialled.
func (p *Policy) Route(req *Request) (*Entry, *Denial) {
	_, service, d := p.parties(req)
	return service, d
}

// VetServer runs checks 1 and 2, and the part of check 3 that needs only the server's certificate.
func (p *Policy) VetServer(req *Request, server Identity) *Denial {
	_, d := p.vetServer(req, server)
	return d
}

func (p *Policy) vetServer(req *Request, server Identity) (*Entry, *Denial) {
	service, d := p.Route(req)
	switch {
	case d != nil:
	case !slices.Contains(service.Subjects, server.Subject):
		d = req.Trace.check(3, Deny(SubjectMismatch, "The server proved to be %s, which is not registered for %s. Nothing was sent to it; tell the service's owner.",
			quoted(server.Subject), service.Name))
	case p.revoked[server.KeyHash]:
		d = req.Trace.check(3, Deny(ServiceDisabled, "The key of %s's certificate is revoked. Nothing was sent to it; its owner must replace the key.", service.Name))
	}
	return service, d
}

// Vet runs checks 1 to 4: the server is who the registry says, and announces where the registry says.
func (p *Policy) Vet(req *Request, server Identity, a *Announcement) *Denial {
	service, d := p.vetServer(req, server)
	if d != nil {
		return d
	}
	if a.name != service.Name {
		d = Deny(SubjectMismatch, "The server announces itself as %s, not as %s. Nothing was sent to it; tell the service's owner.", quoted(a.name), service.Name)
	}
	if req.Trace.check(3, d) != nil {
		return d
	}
	return req.Trace.check(4, service.checkEndpoint(a))
}

func (e *Entry) checkEndpoint(a *Announcement) *Denial {
	if a.originErr == nil && slices.Contains(e.Origins, a.origin) {
		return nil
	}
	d := Deny(OriginMismatch, "%s announces an endpoint outside its registered origin (%s). Nothing was sent to it; its owner must move back or have the registry changed.",
		e.Name, strings.Join(mapped(e.Origins, Origin.String), ", "))
	if a.originErr != nil { // The endpoint may hold a password, so it stays out of the log.
		return d.Because("the endpoint is refused: %v", a.originErr)
	}
	return d.Because("the endpoint is at %s", a.origin)
}

// Offerable runs checks 1 and 2 and the outbound form of 8, none of which needs the service.
func (p *Policy) Offerable(req *Request, ceiling Ceiling) *Denial {
	_, _, d := p.offerable(req, req.fullName(), ceiling)
	return d
}

func (p *Policy) offerable(req *Request, tool string, ceiling Ceiling) (caller, service *Entry, d *Denial) {
	if caller, service, d = p.parties(req); d != nil {
		return nil, nil, d
	}
	if !ceiling.Allows(tool) {
		d = notFound("the agent's ceiling leaves it out")
	} else if !allows(caller.roles, tool, true) {
		d = notFound("no role of the caller has it in can or by_contract")
	}
	return caller, service, req.Trace.check(8, d)
}

// Offer runs checks 1 and 2, the outbound form of 8, and 9. The announcement may have been cut
// down by Announceable.
func (p *Policy) Offer(req *Request, ceiling Ceiling, a *Announcement) *Denial {
	tool := req.fullName()
	caller, service, d := p.offerable(req, tool, ceiling)
	if d != nil {
		return d
	}
	plan := p.plan(tool)
	_, d = service.checkOffer(req.Tool, plan, a)
	if d != nil && (req.narrows() || caller.bars(tool, plan) != "" || (req.ReadOnly && !plan.ReadOnly)) {
		d = hidden(d)
	}
	return req.Trace.check(9, d)
}

// checkOffer is check 9.
func (e *Entry) checkOffer(name string, plan *toolPlan, a *Announcement) (*announcedTool, *Denial) {
	switch tool := a.byName[name]; {
	case len(a.tools) == 0:
		return nil, Deny(NotAdvertised, "%s does not offer %s, or any other tool for you. Its tool server may be down; `sidecar status` beside it says.", e.Name, quoted(name))
	case tool == nil:
		return nil, Deny(NotAdvertised, "%s does not offer %s. List its tools and use one of those.", e.Name, quoted(name))
	case !e.Granted(name):
		return nil, Deny(NotGranted, "%s offers %s, but the registry does not grant it. Ask the policy's owner to add it to the service's grants.", e.Name, quoted(name))
	case plan.Pin != "" && plan.Pin != tool.pin():
		return nil, Deny(DefinitionChanged, "The definition of %s is not the pinned one. The policy's owner must review it and update the pin.", quoted(name)).
			Because("pinned %s, announced %s", plan.Pin, tool.pin())
	default:
		return tool, nil
	}
}

// Announceable runs checks 1 and 2, and returns the tools that the service may announce to this
// caller's sidecar: those that pass the outbound form of check 8, granted or not.
func (p *Policy) Announceable(req *Request, a *Announcement) ([]Definition, *Denial) {
	caller, _, d := p.parties(req)
	if d != nil {
		return nil, d
	}
	return a.filter(func(name string) bool { return allows(caller.roles, req.Service+"/"+name, true) }), nil
}

// Discoverable is Announceable for what the agent itself is shown. It also leaves out what the
// ceiling, or the caller's cannot or read_only, hides on every call. Offer says whether each is granted.
func (p *Policy) Discoverable(req *Request, ceiling Ceiling, a *Announcement) ([]Definition, *Denial) {
	caller, _, d := p.parties(req)
	if d != nil {
		return nil, d
	}
	return a.filter(func(name string) bool {
		tool := req.Service + "/" + name
		return ceiling.Allows(tool) && allows(caller.roles, tool, true) && caller.bars(tool, p.plan(tool)) == ""
	}), nil
}

// CheckCardSigners picks, among those whose signature on a service's Agent Card has verified, one
// that the registry trusts: by card_keys, or by its subject if the key came with a valid SVID. With no
// such signer it returns nil, and also a denial if the service has card_keys.
func (p *Policy) CheckCardSigners(service string, signers []Identity) (*Identity, *Denial) {
	e, d := p.Service(service)
	if d != nil {
		return nil, d
	}
	for _, signer := range signers {
		if !p.revoked[signer.KeyHash] && (slices.Contains(e.CardKeys, signer.KeyHash) || slices.Contains(e.Subjects, signer.Subject)) {
			return &signer, nil
		}
	}
	if len(e.CardKeys) == 0 {
		return nil, nil
	}
	return nil, Deny(SubjectMismatch, "The Agent Card is not signed by a key in card_keys or by the SVID of %s. Do not use it; tell the service's owner.", service)
}
