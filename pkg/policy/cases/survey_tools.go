package cases

import "github.com/postern/postern/pkg/policy"

// SurveyTools is Survey for some tools of one service, by their bare names. For a caller that is disabled, it says so of each.
func (r *Runner) SurveyTools(caller *policy.Entry, service string, names []string) []Reach {
	s := surveyor{Runner: r, id: policy.Identity{Subject: caller.Subjects[0]}, caller: caller, roles: r.policy.RoleNames(), entries: r.policy.Entries()}
	reaches := make([]Reach, len(names))
	for i, name := range names {
		reaches[i] = s.reach(service, name)
	}
	return reaches
}
