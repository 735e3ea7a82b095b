# Run `make` for the list of targets. docs/contributing/testing.md explains the suites.

GO            ?= go
GOLANGCI_LINT ?= golangci-lint
PACKAGES      ?= ./...
TESTFLAGS     ?=
FUZZTIME      ?= 30s
SEEDS         ?= 100000
CLUSTER       ?= /tmp/heddle-cluster
CLUSTER_FLAGS ?=

# Each slow suite has a build tag. Keep .golangci.yml's list the same.
TAGS := chaos,soak,kerberos,frameworks,dist,production
RIG  := $(GO) run ./test/rig/cmd/rig

PYTHON_FILES   = $(shell find . -name '*.py' -not -path '*/.*')
PYTHON_SOURCES = $(shell find . -name '*.py' -not -path '*/.*' -not -path './test/*' -not -path '*/testdata/*' -not -name 'test_*')

# suite runs the packages that have tests behind a build tag. They go one at a
# time, because each starts clusters of its own.
tagged = $(or $(shell grep -rlE --include='*_test.go' '^//go:build.*[^!]\b$(1)\b' .),$(error no test has the build tag $(1)))
suite  = $(GO) test -tags $(1) -p 1 -count 1 -timeout 3h $(2) $(TESTFLAGS) $(sort $(dir $(call tagged,$(1))))
# only leaves out those packages' other tests, which `make test` runs.
only   = -run '^($(shell grep -hoP '^func \KTest\w+' $(call tagged,$(1)) | paste -sd '|'))$$'

.DEFAULT_GOAL := help
.PHONY: help build test lint lint-go lint-python fuzz cluster-up cluster-down chaos soak storms test-kerberos test-frameworks test-production

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# Every node downloads the binary, and symbols would add half to its size. Stack traces need none.
build: ## Build the static binary bin/heddle
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags "-s -w -X $$($(GO) list -m)/internal/base/version.stamp=$(VERSION)" -o bin/heddle ./cmd/heddle

# The race detector needs a C compiler, and Go turns cgo off where there is none.
RACE = $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race,$(warning no C compiler: testing without the race detector))

test: ## Run the tests, on one real Hadoop cluster if Java and Maven are installed
	$(RIG) with -- $(GO) test $(RACE) -vet=off -timeout 40m $(TESTFLAGS) $(PACKAGES)
	$(GO) test -run "TestTargets|TestBaseline" ./bench/selection

lint: lint-go lint-python ## Check all Go and Python code

lint-go:
	$(GO) vet -tags $(TAGS) ./...
	$(GOLANGCI_LINT) run ./...

# mypy takes one folder at a time, because examples reuse file names.
lint-python:
	ruff check --no-cache $(PYTHON_FILES)
	@set -e; for folder in $(sort $(dir $(PYTHON_SOURCES))); do echo "mypy $$folder"; mypy $$folder*.py; done

fuzz: ## Run each fuzz target for FUZZTIME (30s)
	@set -e; for folder in $$($(GO) list -f '{{.Dir}}' $(PACKAGES)); do \
		for target in $$(grep -hsoP '^func \KFuzz\w*' $$folder/*_test.go); do \
			echo "$$target"; \
			$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$folder; \
		done; \
	done

cluster-up: ## Start Hadoop and ZooKeeper on loopback, in the folder CLUSTER
	$(RIG) up $(CLUSTER) $(CLUSTER_FLAGS)

cluster-down: ## Stop that cluster
	$(RIG) down $(CLUSTER)

chaos: ## Kill, freeze and fail over the daemons of real clusters
	$(call suite,chaos,$(call only,chaos))
	HEDDLE_RIG= $(RIG) with --scheduler fair -- $(GO) test -count 1 -timeout 1h $(TESTFLAGS) ./test/e2e

soak: ## Run the long simulations and leak checks
	$(call suite,soak)

# One process uses one core, so that a seed replays its run. So each gets 500 seeds.
storms: ## Run SEEDS (100,000) storms of the simulation, on all cores
	$(GO) test -c -o bin/storms ./test/simulation
	seq 1 500 $(SEEDS) | xargs -P $$(nproc) -I {} bin/storms -test.run '^TestStorms$$' -seed {} -seeds 500

test-kerberos: ## Run jobs on Hadoop secured by a real KDC
	$(call suite,kerberos)

# The end-to-end tests share one cluster. The others start their own, so only two run at once.
test-production: ## Run the end-to-end tests on Hadoop as companies set it up
	HEDDLE_RIG= $(RIG) with --production -- $(GO) test -tags production -count 1 -timeout 1h $(TESTFLAGS) ./test/e2e
	HEDDLE_RIG= $(GO) test -tags production -p 1 -count 1 -timeout 1h $(call only,production) -parallel 2 $(TESTFLAGS) \
		$(filter-out ./test/e2e/,$(sort $(dir $(call tagged,production))))

FRAMEWORKS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/heddle/frameworks

test-frameworks: $(FRAMEWORKS)/installed ## Run each training library as one world, installing them on first use
	HEDDLE_TEST_FRAMEWORKS_PYTHON=$(FRAMEWORKS)/bin/python $(call suite,frameworks,$(call only,frameworks))

# It borrows PyTorch from HEDDLE_TEST_PYTHON if it can, since pip's brings gigabytes of CUDA.
$(FRAMEWORKS)/installed: test/training/requirements.txt
	$(or $(HEDDLE_TEST_PYTHON),python3) -m venv --clear --system-site-packages $(FRAMEWORKS)
	$(FRAMEWORKS)/bin/pip install --quiet --requirement $<
	touch $@

.PHONY: bench-fairscheduler
bench-fairscheduler: ## Time the fair scheduler against Hadoop's, in one run
	$(GO) run ./bench/fairscheduler

.PHONY: bench-selection
bench-selection: ## Time placement and replay the openb trace, against FrameworkLauncher's policy
	$(GO) test -run '^$$' -bench . -benchtime 4s ./selection
	$(GO) run ./bench/selection

.PHONY: bench-executor
bench-executor: ## Measure the executor's memory, CPU and output path, and a cold start against torchrun
	CGO_ENABLED=0 $(GO) test -run '^$$' -bench Idle -benchtime 1x ./bench/executor
	CGO_ENABLED=0 $(GO) test -run '^$$' -bench 'Output|ColdStart' -benchtime 7x ./bench/executor

.PHONY: bench-outputs
bench-outputs: ## Time the saving of a 2 GiB checkpoint against a plain copy, in HDFS and in the blob folder
	CGO_ENABLED=0 $(RIG) with -- $(GO) test -run '^$$' -bench Checkpoint -benchtime 5x ./bench/executor

.PHONY: bench-readers
bench-readers: ## Measure the server's memory while callers leave large replies unread, on both clusters
	$(RIG) with -- $(GO) test -run '^$$' -bench . -benchtime 1x ./bench/readers

.PHONY: bench-admission
bench-admission: ## Measure what 1,000 waiting jobs cost the server, and how soon freed room is used, on both clusters
	$(RIG) with -- $(GO) test -run '^$$' -bench . -benchtime 1x -timeout 20m ./bench/admission

.PHONY: bench-store
bench-store: ## Time list pages and a new leader, with 1,000 and 100,000 finished frameworks
	$(GO) test -run '^$$' -bench ListPage -benchtime 20000x ./internal/server/service
	$(GO) test -run '^$$' -bench ListRecent -benchtime 20x ./internal/server/service
	$(GO) test -run '^$$' -bench Takeover -benchtime 1x ./internal/server/service

.PHONY: bench-zookeeper
bench-zookeeper: ## Measure what 100,000 ended jobs cost a real ZooKeeper, in heap and snapshot
	$(GO) test -run '^$$' -bench . -benchtime 1x -timeout 20m ./bench/zookeeper

VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/arm64 darwin/amd64

.PHONY: dist test-dist
dist: ## Write an archive for each of PLATFORMS, with checksums, to dist/
	GO=$(GO) packaging/dist.sh dist $(VERSION) $(PLATFORMS)

test-dist: ## Install the last commit from an archive and from a clone, and build it for macOS
	$(call suite,dist)

.PHONY: bench bench-scale
bench: build ## Time launches and restarts against Skein, YARN Service and a bare AM (BENCHFLAGS=-h for options)
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-s -w' -o bin/bench/ ./bench/launch/...
	cp bin/heddle bin/bench/
	bin/bench/launch $(BENCHFLAGS)

RECOVERY := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/heddle/bench/recovery

.PHONY: bench-recovery
bench-recovery: build $(RECOVERY)/installed ## Time the way back to training after a fault, against torchrun (BENCHFLAGS=-h for options)
	$(GO) build -o bin/bench/ ./bench/recovery
	bin/bench/recovery -python $(RECOVERY)/bin/python $(BENCHFLAGS)

$(RECOVERY)/installed: test/training/requirements.txt
	$(or $(HEDDLE_TEST_PYTHON),python3) -m venv --clear --system-site-packages $(RECOVERY)
	$(RECOVERY)/bin/pip install --quiet --constraint $< torch transformers accelerate
	touch $@

bench-scale: ## Measure growth to 50,000 tasks and 1,000 frameworks, on real ZooKeeper
	$(GO) run ./bench/scale $(BENCHFLAGS)
