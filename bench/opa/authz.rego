package authz

agent := data.agents[input.subject]

default allow := false

allow if {
	some role in agent.roles
	data.roles[role].services[input.service]
	agent.shops[input.args.shop]
	not deny
}

deny if {
	input.service == "shop"
	input.args.amount > 1000
}
