version: "2"
run:
  build-tags: [interop]
linters:
  default: standard
  enable: [bodyclose, errorlint, gocognit, misspell, nilerr, nolintlint, revive, rowserrcheck, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [github.com/postern/postern/internal/testbed.Denied]
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [gocognit, unparam]
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
