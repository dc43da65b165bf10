task: T-1025
goal: Refuse users who are locked out
holder: worker
tools: [repo/read, repo/edit, repo/run_tests, repo/merge]
scope: {file: [security/]}
deliverable: repo/merge
max_calls: 50
