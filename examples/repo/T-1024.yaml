task: T-1024
goal: Make tail return the last n lines
holder: worker
tools: [repo/read, repo/edit, repo/run_tests, repo/merge]
scope: {file: [adaptor/parse/]}
read_scope: {file: [docs/]}
deliverable: repo/merge
requires: [repo/run_tests]
ttl: 1h
max_calls: 50
max_failures: 3
