// Package policy decides tool calls. It is pure: it reads no file, network or clock, so live gates,
// tests and replays of the audit log all get the same answer from the same inputs.
//
// Compile turns YAML into an immutable Policy, which any number of goroutines may share. The calling
// side then asks Route, Vet and Offer. The serving side asks Admit, fetches the facts that the
// admitted call names, and asks Decide. docs/policy.md has the format and the order of the checks.
package policy
