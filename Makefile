BINARY ?= bin/gorun
GORUN_TEST_CACHE ?= /var/tmp/gorun-test-cache
export GORUN_TEST_CACHE

linters := $(GORUN_TEST_CACHE)/linters/bin

.PHONY: build demo test test-cluster lint

# grpcnotrace drops gRPC's debugging pages, which etcd's client would bring into the binary.
build:
	CGO_ENABLED=0 go build -tags grpcnotrace -trimpath -ldflags '-s -w' -o $(BINARY) ./cmd/gorun

demo: build
	$(BINARY) -np 4 examples/train.py

test:
	go test -race ./...

# Needs root. The tests mostly wait, so more of them run at once than there are cores.
# Choose some with: make test-cluster RUN=Horovod
test-cluster:
	test/install
	go test -tags cluster -count 1 -p 1 -parallel 6 -timeout 40m -run '$(RUN)' ./...
	go test -C test/manifests -count 1 -run '$(RUN)' ./...

lint:
	test/install linters
	$(linters)/golangci-lint run
	go vet -tags cluster ./...
	go vet -C test/manifests ./...
	GOOS=darwin GOARCH=arm64 go vet ./cmd/gorun
	$(linters)/ruff check
	$(linters)/ruff format --check
	$(linters)/mypy $$(find examples internal -name '*.py' -not -path '*/testdata/*')
	$(linters)/shellcheck .ci/run test/install
