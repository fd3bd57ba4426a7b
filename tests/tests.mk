# Set-up, tests and lint. See docs/testing.md.
.PHONY: packages bench demo check test test-all arm64 sanitizers lint lint-inputs format soak

# What building and the demo need.
packages:
	@tests/setup/install build

# These build in a new make, which finds the libraries that were only just installed.
check:
	@tests/setup/install build test
	@BPFSCRIPT_BUILD=$(BUILD) tests/run check

test:
	@tests/setup/install build test machine guests
	@BPFSCRIPT_BUILD=$(BUILD) tests/run test

# Either part runs even if the other fails.
test-all: test
	@BPFSCRIPT_BUILD=$(BUILD) tests/run rest; specs=$$?; $(MAKE) --no-print-directory test-distributions && exit $$specs

arm64:
	@sysroot=$$(tests/guests/sysroot) && $(MAKE) --no-print-directory all workloads BUILD=$(BUILD)/arm64 ARCH=arm64 \
	  CC="aarch64-linux-gnu-gcc --sysroot=$$sysroot" AR=aarch64-linux-gnu-ar PKG_CONFIG=tests/guests/arm64-pkg-config

sanitizers:
	@$(MAKE) --no-print-directory all workloads BUILD=$(BUILD)/sanitizers \
	  CFLAGS="-O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"

lint:
	@tests/setup/install build lint
	@$(MAKE) -s lint-inputs
	@BPFSCRIPT_BUILD=$(BUILD) tests/lint/check $(FILES)

lint-inputs: $(GENERATED_HEADERS)
	@mkdir -p $(BUILD)/lint
	@printf '%s\n' $(HOST_FLAGS) > $(BUILD)/lint/host.flags
	@printf '%s\n' $(BPF_FLAGS) > $(BUILD)/lint/bpf.flags
	@printf '%s\n' -std=gnu11 -D_GNU_SOURCE -Ihost -Wall -Wextra > $(BUILD)/lint/workload.flags

format:
	@tests/setup/install lint
	@BPFSCRIPT_BUILD=$(BUILD) tests/lint/format $(FILES)

bench:
	@tests/setup/install build test machine guests
	@BPFSCRIPT_BUILD=$(BUILD) tests/bench/run $(BENCH)

demo:
	@tests/setup/install build
	@$(MAKE) --no-print-directory -s all examples
	@$(if $(filter 0,$(shell id -u)),,sudo) $(BUILD)/bpfscript examples/drive.lua $(BUILD)/examples/firewall.bpf.o \
	  sh -c 'set -x; $(BUILD)/bpfscript stat.lua --prog pid:$$PPID --duration 2s'

SOAK ?= 1h
soak:
	@tests/setup/install build test
	@BPFSCRIPT_BUILD=$(BUILD) BPFSCRIPT_SOAK=$(SOAK) BPFSCRIPT_TIMEOUT=0 tests/run machine tests/soak \
	  tests/kernel/failing_spec.lua
