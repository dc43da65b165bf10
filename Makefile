# `make demo` and `make test` need only Go and make. `.ci/run` installs what the rest needs.
export PATH := $(CURDIR)/.tools/bin:$(CURDIR)/.tools/venv/bin:$(PATH)

# The race detector needs cgo, and so a C compiler; the product does not.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
VENV := .tools/venv
REQUIREMENTS := tools/requirements.txt $(wildcard test/interop/*/requirements.txt)
NODE_MODULES := $(patsubst %package.json,%node_modules,$(wildcard test/interop/*/package.json examples/*/package.json))

.PHONY: build demo certs test lint interop generate bench bench-quick clean

build:
	CGO_ENABLED=0 go build -o bin/sidecar ./cmd/sidecar

demo: build
	@bin/sidecar demo $(ARGS)

certs: build
	test -e certs/bundle.pem || bin/sidecar certs init --trust-domain example.org --dir certs

test:
	go test $(RACE) -timeout 30m ./...

lint: $(VENV)
	go mod tidy -diff
	golangci-lint run ./...
	buf lint
	buf format --diff --exit-code
	ruff check .
	ruff format --check .

interop: $(VENV) $(NODE_MODULES)
	go test -tags interop -timeout 40m $$(grep -rlE '^//go:build .*\binterop' --include='*_test.go' . | xargs -n1 dirname | sort -u)

bench-quick: build
	@CGO_ENABLED=0 go build -C bench -o ../bin/bench .
	@bin/bench -root . $(ARGS)

generate:
	buf generate

$(VENV): $(REQUIREMENTS)
	python3 -m venv $@
	$@/bin/pip install --quiet $(addprefix -r ,$^)
	touch $@

%/node_modules: %/package.json %/package-lock.json
	cd $* && npm ci --no-audit --no-fund

clean:
	rm -rf bin dist .tools
